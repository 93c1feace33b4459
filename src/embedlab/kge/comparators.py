"""How a query is compared with candidates. `kernels/comparators.py` holds the compiled twins."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar

import torch
from torch import Tensor

TINY = 1e-12
"""Added under each square root, whose slope at zero is infinite."""


class Twin(IntEnum):
    DOT = 0
    L1 = 1
    L2 = 2
    MODULUS = 3
    PHASE = 4


class Comparator(ABC):
    """A symmetric similarity. A distance counts as its negative, so higher is always better."""

    twin: ClassVar[Twin | None] = None
    is_distance: ClassVar[bool] = True
    initial_scale: float | None = None
    """If not None, similarities are multiplied by a scalar that is learnt from this value."""

    def features(self, rows: Tensor) -> Tensor:
        """What is worked out once for each row [..., dim], before any comparison."""
        return rows

    @abstractmethod
    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """[..., width] against [..., width], row by row, gives [...]."""

    def matrix(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """[..., n, width] against [..., m, width] gives [..., n, m]."""
        return self.pairs(queries.unsqueeze(-2), candidates.unsqueeze(-3))


class Dot(Comparator):
    twin = Twin.DOT
    is_distance = False

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return (queries * candidates).sum(-1)

    def matrix(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return queries @ candidates.mT


class L1(Comparator):
    twin = Twin.L1

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -(queries - candidates).abs().sum(-1)

    def matrix(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -torch.cdist(queries, candidates, p=1)


class L2(Comparator):
    twin = Twin.L2

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return -((queries - candidates).square().sum(-1) + TINY).sqrt()

    def matrix(self, queries: Tensor, candidates: Tensor) -> Tensor:
        lengths = queries.square().sum(-1).unsqueeze(-1) + candidates.square().sum(-1).unsqueeze(-2)
        return -((lengths - 2 * (queries @ candidates.mT)).clamp(min=0) + TINY).sqrt()


class Modulus(Comparator):
    """The summed moduli of the difference of two complex vectors."""

    twin = Twin.MODULUS

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        real, imaginary = (queries - candidates).chunk(2, dim=-1)
        return -(real.square() + imaginary.square() + TINY).sqrt().sum(-1)


class Phase(Comparator):
    """Σ |sin(a − b)| of two rows of angles, in which `half_turn` stands for π."""

    twin = Twin.PHASE

    def __init__(self, half_turn: float) -> None:
        self.half_turn = half_turn
        self.initial_scale = half_turn / 2

    def features(self, rows: Tensor) -> Tensor:
        angles = rows * (torch.pi / self.half_turn)
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def pairs(self, queries: Tensor, candidates: Tensor) -> Tensor:
        (sin_a, cos_a), (sin_b, cos_b) = queries.chunk(2, dim=-1), candidates.chunk(2, dim=-1)
        return -(sin_a * cos_b - cos_a * sin_b).abs().sum(-1)
