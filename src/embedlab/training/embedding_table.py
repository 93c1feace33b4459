"""An embedding table with sparse updates, shared by the graph models and the tagger."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from embedlab.jit.compiler import Ids
from embedlab.numeric.tensors import as_matrix
from embedlab.training import adagrad_kernels
from embedlab.training.adagrad_kernels import EPSILON

_NO_FACTORS = np.empty(0, np.float32)


class EmbeddingTable:
    """An embedding table that is held outside autograd and trained by Adagrad, row-wise by default.

    The time of a step depends on the number of rows that it uses, not on the size of the table:

        rows = table.lookup(ids)
        loss(rows).backward()
        table.step(learning_rate=0.1)

    With `compiled`, a table on the CPU is updated by a multithreaded kernel.

    Adagrad is from Duchi et al., 2011, "Adaptive Subgradient Methods for Online Learning and
    Stochastic Optimization". The row-wise variant keeps one accumulator for each row, as in Lerer
    et al., 2019, "PyTorch-BigGraph: A Large-scale Graph Embedding System".
    """

    def __init__(
        self, weights: Tensor, *, state: Tensor | None = None, compiled: bool = True
    ) -> None:
        self.weights = weights.detach()
        """The float32 embeddings [rows, dim]. The given tensor is trained in place."""
        self.state = self.weights.new_zeros(weights.shape[:1]) if state is None else state
        """Adagrad's accumulator [rows]: each row's sum of mean squared gradients.

        Pass it to a new table to resume training. If you give zeros [rows, dim] instead, each
        value has its own accumulator, as in plain Adagrad.
        """
        self.rate_factors: Tensor | None = None
        """Optional float32 multipliers [rows] for each row's learning rate."""
        self._check_tensors()
        self._compiled = compiled and weights.device.type == "cpu"
        self._looked_up: list[tuple[Tensor, Tensor]] = []

    def lookup(self, ids: Tensor) -> Tensor:
        """Return the rows [..., dim] of `ids` [...]. The next `step` applies their gradients."""
        rows = torch.nn.functional.embedding(ids.to(self.weights.device), self.weights)
        if torch.is_grad_enabled():
            # A copy, because the caller may refill `ids` before the step.
            self._looked_up.append((ids.to(rows.device, copy=True), rows.requires_grad_()))
        return rows

    def step(self, learning_rate: float) -> None:
        """Update the rows that were looked up since the last step."""
        if not 0 <= learning_rate < math.inf:
            raise ValueError(f"learning_rate must be finite and not negative: {learning_rate}")
        looked_up, self._looked_up = self._looked_up, []
        used = [(ids, rows.grad) for ids, rows in looked_up if rows.grad is not None]
        if used:
            # Concatenate them, since the kernel is compiled anew for each number of tensors.
            all_ids = torch.cat([ids.flatten() for ids, _ in used])
            gradients = torch.cat([grad.reshape(-1, grad.shape[-1]) for _, grad in used])
            self.update([all_ids], [gradients], learning_rate)

    def update(
        self, ids: Sequence[Tensor | Ids], gradients: Sequence[Tensor], learning_rate: float
    ) -> None:
        """Apply each of `gradients` [..., dim] to the rows of the matching `ids` [...].

        Adagrad is not linear, so the gradients of a repeated row are summed first.
        """
        self._check_tensors()
        self._check_gradients(ids, gradients)
        id_tensors = [part if isinstance(part, Tensor) else torch.from_numpy(part) for part in ids]
        if self._compiled:
            flat = np.concatenate(
                [part.cpu().numpy().ravel() for part in id_tensors], dtype=np.int64
            )
            matrices = tuple(map(as_matrix, gradients))
            adagrad_kernels.adagrad(self.for_kernel(learning_rate), flat, matrices)
            return
        all_ids = torch.cat([part.reshape(-1).to(self.weights.device) for part in id_tensors])
        rows, positions = all_ids.unique(return_inverse=True)
        if len(rows) and (rows[0] < 0 or rows[-1] >= len(self.weights)):
            raise IndexError("an id is outside the table")
        summed = self._index_add(positions, gradients, len(rows))
        accumulators = self._accumulators()
        squares = summed.square()
        if accumulators.shape[1] == 1:
            squares = squares.mean(dim=1, keepdim=True)
        accumulators[rows] = state = accumulators[rows] + squares
        rates = -learning_rate / (state.sqrt().float() + EPSILON)
        if self.rate_factors is not None:
            rates *= self.rate_factors[rows, None]
        self.weights.index_add_(0, rows, summed * rates)

    def for_kernel(self, learning_rate: float) -> adagrad_kernels.Table:
        """Return views of a table on the CPU, for a kernel that updates it."""
        factors = _NO_FACTORS if self.rate_factors is None else self.rate_factors.numpy()
        weights, state = self.weights.numpy(), self._accumulators().numpy()
        return adagrad_kernels.Table(weights, state, float(learning_rate), factors)

    def sum_gradients(
        self, positions: Sequence[Ids], gradients: Sequence[Tensor], rows: int
    ) -> Tensor:
        """Sum the `gradients` that share a position, giving [rows, dim] on the table's device."""
        self._check_gradients(positions, gradients)
        if not self._compiled:
            flat = torch.from_numpy(np.concatenate([part.ravel() for part in positions]))
            return self._index_add(flat.to(self.weights.device), gradients, rows)
        total = np.zeros((rows, self.weights.shape[1]), np.float32)
        for part, gradient in zip(positions, gradients, strict=True):
            adagrad_kernels.add_rows(total, part.ravel(), as_matrix(gradient))
        return torch.from_numpy(total)

    def _accumulators(self) -> Tensor:
        """Return a view of `state` with the shape [rows, 1] or [rows, dim]."""
        return self.state if self.state.ndim == 2 else self.state[:, None]

    def _check_tensors(self) -> None:
        """Check the tensors, which a caller may replace, since kernels do not check bounds."""
        weights = self.weights
        if weights.ndim != 2 or weights.dtype != torch.float32 or not weights.is_contiguous():
            raise ValueError("weights must be a contiguous float32 tensor of shape [rows, dim]")
        for name, tensor in (("state", self.state), ("rate_factors", self.rate_factors)):
            shapes = [weights.shape[:1], weights.shape] if name == "state" else [weights.shape[:1]]
            if tensor is not None and (
                tensor.shape not in shapes
                or tensor.dtype not in (torch.float32, torch.float64)
                or tensor.device != weights.device
                or any(
                    n > 1 and not step
                    for n, step in zip(tensor.shape, tensor.stride(), strict=True)
                )
            ):
                raise ValueError(
                    f"{name} must hold a separate float for each row of weights: shape "
                    f"{' or '.join(str(list(shape)) for shape in shapes)} on {weights.device}. "
                    f"It is {tensor.dtype} of shape "
                    f"{list(tensor.shape)} on {tensor.device}."
                )

    def _check_gradients(self, ids: Sequence[Tensor | Ids], gradients: Sequence[Tensor]) -> None:
        dim = self.weights.shape[1]
        if [(*part.shape, dim) for part in ids] != [part.shape for part in gradients]:
            raise ValueError("ids of shape [...] need gradients of shape [..., dim]")

    def _index_add(self, positions: Tensor, gradients: Sequence[Tensor], rows: int) -> Tensor:
        dim, device = self.weights.shape[1], self.weights.device
        parts = [part.detach().reshape(-1, dim).to(device) for part in gradients]
        return self.weights.new_zeros(rows, dim).index_add_(0, positions, torch.cat(parts))
