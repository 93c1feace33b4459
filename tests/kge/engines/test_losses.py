"""Losses and regularisers against values worked out by hand, and the kernels against autograd."""

import math

import numba
import numpy as np
import pytest
import torch

from embedlab.kge.engines.kernels.losses import loss_of_row
from embedlab.kge.models.losses import Loss, LossKind, Penalty, loss_of_rows, penalty_of_rows

pytestmark = pytest.mark.usefixtures("two_threads")

call_loss_of_row = numba.njit(lambda *given: loss_of_row(*given))  # Only kernels can call it.
P, A, B = 1.0, 0.5, -2.0


def minus_log_sigmoid(x):
    return math.log(1 + math.exp(-x))


HARD = math.exp(2 * A) / (math.exp(2 * A) + math.exp(2 * B))
BY_HAND = {
    LossKind.SOFTMAX: -math.log(math.exp(P) / (math.exp(P) + math.exp(A) + math.exp(B))),
    LossKind.ADVERSARIAL: minus_log_sigmoid(P)
    + HARD * minus_log_sigmoid(-A)
    + (1 - HARD) * minus_log_sigmoid(-B),
    LossKind.LOGISTIC: minus_log_sigmoid(P) + (minus_log_sigmoid(-A) + minus_log_sigmoid(-B)) / 2,
    LossKind.MARGIN: (2 - P + A + 0) / 2,
}


@pytest.mark.parametrize("kind", LossKind)
def test_loss_by_hand(kind):
    found = loss_of_rows(Loss(kind, 2.0, 2.0), torch.tensor(P), torch.tensor([A, B]))
    assert found.item() == pytest.approx(BY_HAND[kind])


@pytest.mark.parametrize("size", [0.01, 1, 30, 1000])
@pytest.mark.parametrize("kind", LossKind)
def test_the_kernel_holds_for_scores_of_any_size(kind, size):
    loss = Loss(kind.value, 2.0, 0.5)
    scores = (size * np.random.default_rng(0).normal(size=71)).astype(np.float32)
    exact = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    expected = loss_of_rows(loss, exact[0], exact[1:])
    expected.backward()
    value, gradient = call_loss_of_row(loss, scores[0], scores[1:], np.float32(1))
    assert value == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose([gradient, *scores[1:]], exact.grad, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(
    ("regulariser", "numbers", "expected"),
    [
        ("n3", "complex", 5**3),
        ("n3", "real", 27 + 64),
        ("l3", "complex", 27 + 64),
        ("l2", "real", 25),
        ("l1", "real", 7),
        ("l2", "angle", 0),
    ],
)
def test_penalty_by_hand(regulariser, numbers, expected):
    found = penalty_of_rows(
        Penalty.from_settings(regulariser, 0.5, numbers), torch.tensor([3.0, -4.0])
    )
    assert found.item() == pytest.approx(expected / 2)
