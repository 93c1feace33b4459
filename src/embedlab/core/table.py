"""Embeddings that are trained a few rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from embedlab.core import table_kernels
from embedlab.core.jit import Ids
from embedlab.core.table_kernels import EPSILON
from embedlab.core.tensors import as_matrix

Update = Callable[[float], None]
"""Applies some gradients, at the learning rate that it is given."""


class Loan(NamedTuple):
    """The rows of one step."""

    rows: Tensor
    """[n, dim]: at least those that were asked for."""
    places: Sequence[Ids]
    """Where in `rows` each id stands."""
    repay: Callable[[Sequence[Tensor]], Update]
    """Sends off a gradient for each id. Those for several tables can travel at once."""


class Table(Protocol):
    """What a training loop needs of a table, wherever its rows lie."""

    def loans(self, steps: Sequence[Sequence[Ids]]) -> Iterator[Loan]:
        """The rows for each step's arrays of ids, as they stand when that loan is taken."""


class EmbeddingTable:
    """Rows held outside autograd and trained by row-wise Adagrad.

    A step costs time in the number of rows it touches, not in the size of the table:

        rows = table.lookup(ids)
        loss(rows).backward()
        table.step(learning_rate=0.1)

    With `compiled`, a table on the CPU is updated by a threaded kernel.
    """

    def __init__(
        self, weights: Tensor, *, state: Tensor | None = None, compiled: bool = True
    ) -> None:
        if weights.ndim != 2 or weights.dtype != torch.float32 or not weights.is_contiguous():
            raise ValueError("weights must be a contiguous float32 tensor of shape [rows, dim]")
        self.weights = weights.detach()
        """float32 [rows, dim]: the tensor that was given, trained in place."""
        self.state = self.weights.new_zeros(len(weights)) if state is None else state
        """[rows]: the sum of each row's mean squared gradients. Pass it back to carry on."""
        self._compiled = compiled and weights.device.type == "cpu"
        self._lent: list[tuple[Tensor, Tensor]] = []

    def lookup(self, ids: Tensor) -> Tensor:
        """The rows [..., dim] of `ids` [...]. The next `step` applies their gradients."""
        rows = torch.nn.functional.embedding(ids.to(self.weights.device), self.weights)
        if torch.is_grad_enabled():
            self._lent.append((ids, rows.requires_grad_()))
        return rows

    def loans(self, steps: Sequence[Sequence[Ids]]) -> Iterator[Loan]:
        """For a caller that reads the rows and works out their gradients itself."""
        for ids in steps:
            yield Loan(self.weights, ids, partial(self._repay, ids))

    def _repay(self, ids: Sequence[Ids], gradients: Sequence[Tensor]) -> Update:
        return partial(self.update, [*map(torch.from_numpy, ids)], gradients)

    def step(self, learning_rate: float) -> None:
        """Update the rows that were looked up since the last step."""
        lent, self._lent = self._lent, []
        used = [(ids, rows.grad) for ids, rows in lent if rows.grad is not None]
        if used:
            self.update([ids for ids, _ in used], [grad for _, grad in used], learning_rate)

    def update(
        self, ids: Sequence[Tensor], gradients: Sequence[Tensor], learning_rate: float
    ) -> None:
        """Apply each of `gradients` [..., dim] to the rows of the matching `ids` [...].

        Adagrad is not linear, so the gradients of a repeated row are summed first.
        """
        dim = self.weights.shape[1]
        if [(*part.shape, dim) for part in ids] != [part.shape for part in gradients]:
            raise ValueError("ids of shape [...] need gradients of shape [..., dim]")
        if self._compiled:
            table_kernels.adagrad(
                self.weights.numpy(),
                self.state.numpy(),
                np.concatenate([part.cpu().numpy().ravel() for part in ids], dtype=np.int64),
                tuple(map(as_matrix, gradients)),
                float(learning_rate),
            )
            return
        all_ids = torch.cat([part.reshape(-1).to(self.weights.device) for part in ids])
        rows, positions = all_ids.unique(return_inverse=True)
        summed = self._added(positions, gradients, len(rows))
        state = self.state[rows] + summed.square().mean(dim=1)
        self.state[rows] = state
        self.weights.index_add_(
            0, rows, summed * (-learning_rate / (state.sqrt() + EPSILON))[:, None]
        )

    def summed(self, places: Sequence[Ids], gradients: Sequence[Tensor], rows: int) -> Tensor:
        """[rows, dim], beside the weights: the sum of the `gradients` that go to each place."""
        if not self._compiled:
            flat = torch.from_numpy(np.concatenate([part.ravel() for part in places]))
            return self._added(flat.to(self.weights.device), gradients, rows)
        total = np.zeros((rows, self.weights.shape[1]), np.float32)
        for part, gradient in zip(places, gradients, strict=True):
            table_kernels.add_rows(total, part.ravel(), as_matrix(gradient))
        return torch.from_numpy(total)

    def _added(self, places: Tensor, gradients: Sequence[Tensor], rows: int) -> Tensor:
        dim, device = self.weights.shape[1], self.weights.device
        parts = [part.detach().reshape(-1, dim).to(device) for part in gradients]
        return self.weights.new_zeros(rows, dim).index_add_(0, places, torch.cat(parts))
