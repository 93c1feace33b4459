"""Losses and regularisers in plain PyTorch. `engines/kernels/losses.py` has compiled versions."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from embedlab.kge.models.base import Numbers

EXCLUDED = -1e30
"""The logit that masks a true answer among the negatives. Every loss has zero gradient there."""


class LossKind(IntEnum):
    """The values of the `loss` setting."""

    SOFTMAX = 0
    """Cross-entropy over the positive and its negatives: a sampled softmax."""
    ADVERSARIAL = 1
    """The logistic loss with self-adversarial negative sampling, from RotatE (Sun et al., 2019)."""
    LOGISTIC = 2
    """Binary cross-entropy, with equally weighted negatives."""
    MARGIN = 3
    """The margin ranking (hinge) loss, as in TransE (Bordes et al., 2013)."""


class Loss(NamedTuple):
    """A loss function with its hyperparameters."""

    kind: int
    """A `LossKind` as a plain integer, which Numba accepts much faster than an enumeration."""
    margin: float
    """The margin of the margin ranking loss."""
    temperature: float
    """How strongly the self-adversarial loss favours hard negatives."""


def loss_of_rows(loss: Loss, positive: Tensor, negatives: Tensor) -> Tensor:
    """Return the loss [...] of each positive score [...] against its negatives' [..., m]."""
    match loss.kind:
        case LossKind.SOFTMAX:
            return torch.logaddexp(positive, negatives.logsumexp(-1)) - positive
        case LossKind.ADVERSARIAL:
            weights = (loss.temperature * negatives.detach()).softmax(-1)
            return softplus(-positive) + (weights * softplus(negatives)).sum(-1)
        case LossKind.LOGISTIC:
            return softplus(-positive) + softplus(negatives).mean(-1)
        case _:
            return (loss.margin - positive.unsqueeze(-1) + negatives).relu().mean(-1)


class Penalty(NamedTuple):
    """The regulariser `strength`·Σ |x|^`power`, summed over the values x of an embedding."""

    strength: float
    power: int
    moduli: bool
    """Whether each x is a complex number, so that |x| is its modulus."""

    @classmethod
    def from_settings(cls, regulariser: str, strength: float, numbers: Numbers) -> "Penalty":
        """Create the penalty for the `regulariser` setting: `n3`, `l1`, `l2` or `l3`.

        N3 is from Lacroix et al., 2018, "Canonical Tensor Decomposition for Knowledge Base
        Completion".
        """
        moduli = regulariser == "n3" and numbers == "complex"
        if numbers == "angle":  # a large angle is no more complex than a small one
            strength = 0.0
        return cls(strength, power=int(regulariser[1]), moduli=moduli)


class Objective(NamedTuple):
    """What training minimises: a loss, plus a regulariser for each kind of embedding."""

    loss: Loss
    entity_penalty: Penalty
    relation_penalty: Penalty


def penalty_of_rows(penalty: Penalty, rows: Tensor) -> Tensor:
    """Return the penalty [...] of each embedding [..., dim]."""
    if penalty.moduli:
        real, imaginary = rows.chunk(2, dim=-1)
        return penalty.strength * (real.square() + imaginary.square()).pow(1.5).sum(-1)
    return penalty.strength * rows.abs().pow(penalty.power).sum(-1)
