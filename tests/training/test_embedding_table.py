"""`EmbeddingTable` against the formulas of Adagrad, with and without its kernel."""

import numpy as np
import pytest
import torch

from embedlab import EmbeddingTable

pytestmark = pytest.mark.usefixtures("two_threads")


def adagrad_by_hand(weights, state, ids, gradients, rate):
    for row in set(ids):
        gradient = sum(g for i, g in zip(ids, gradients, strict=True) if i == row)
        state[row] += np.mean(gradient**2) if state.ndim == 1 else gradient**2
        weights[row] -= rate * gradient / (np.sqrt(state[row]) + 1e-10)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("row_wise", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_update_follows_the_formula(compiled, row_wise, seed):
    rng = np.random.default_rng(seed)
    rows, dim = rng.integers(1, 60, size=2)
    weights, state = rng.normal(size=(rows, dim)), np.zeros(rows if row_wise else (rows, dim))
    start = None if row_wise else torch.zeros(rows, dim)
    table = EmbeddingTable(torch.tensor(weights).float(), state=start, compiled=compiled)
    for _ in range(3):
        ids, gradients = rng.integers(rows, size=40), rng.normal(size=(40, dim))
        adagrad_by_hand(weights, state, ids.tolist(), gradients, 0.3)
        parts = [7, 0, 33]
        table.update(
            torch.tensor(ids).split(parts), torch.tensor(gradients).float().split(parts), 0.3
        )
    np.testing.assert_allclose(table.weights, weights, atol=1e-4)
    np.testing.assert_allclose(table.state, state, rtol=1e-4)


@pytest.mark.parametrize("compiled", [True, False])
def test_step_trains_only_the_rows_looked_up(compiled):
    table = EmbeddingTable(torch.ones(4, 2), compiled=compiled)
    (table.lookup(torch.tensor([[1, 1]])).sum() - table.lookup(torch.tensor([3])).sum()).backward()
    table.step(0.5)
    table.step(0.5)  # nothing was looked up since
    assert table.weights[:, 0].tolist() == [1, 0.5, 1, 1.5]
    assert table.state.tolist() == [0, 4, 0, 1]


@pytest.mark.parametrize("row", [-1, 4])
def test_kernel_refuses_an_id_outside_the_table(row):
    with pytest.raises(IndexError):
        EmbeddingTable(torch.ones(4, 2)).update([torch.tensor([row])], [torch.ones(1, 2)], 0.1)


@pytest.mark.parametrize("compiled", [True, False])
def test_refilling_the_ids_after_a_lookup_moves_the_rows_that_were_looked_up(compiled):
    table, ids = EmbeddingTable(torch.ones(4, 2), compiled=compiled), torch.tensor([0])
    for row in (1, 2):
        table.lookup(ids.fill_(row)).sum().backward()
    ids.fill_(3)
    table.step(0.5)
    assert table.weights[:, 0].tolist() == [1, 0.5, 0.5, 1]


@pytest.mark.parametrize(
    "state",
    [
        torch.zeros(3),
        torch.zeros(5),
        torch.zeros(4, 3),
        torch.zeros(4, 1).expand(4, 2),
        torch.zeros(4, dtype=torch.int64),
        torch.zeros(1).expand(4),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state):
    with pytest.raises(ValueError, match="state must hold"):
        EmbeddingTable(torch.ones(4, 2), state=state)


def test_weights_that_outgrow_their_state_are_refused():
    table = EmbeddingTable(torch.ones(4, 2))
    table.weights = torch.ones(9, 2)
    table.lookup(torch.tensor([8])).sum().backward()
    with pytest.raises(ValueError, match="state must hold"):
        table.step(0.1)


@pytest.mark.parametrize("compiled", [True, False])
def test_rate_factors_multiply_each_rows_step(compiled):
    table = EmbeddingTable(torch.ones(2, 2), compiled=compiled)
    table.rate_factors = torch.tensor([1.0, 3.0])
    table.lookup(torch.tensor([1, 0])).sum().backward()
    table.step(0.25)
    assert table.weights[:, 0].tolist() == [0.75, 0.25]
