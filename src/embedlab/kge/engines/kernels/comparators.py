"""Compiled versions of `models/comparators.py` and their gradients, on packed rows.

Every comparator sums one term over the dimensions. The `sum_` kernels compute those sums, and
`similarity` turns a sum into a similarity. `gradient_weight` and the `_gradients` kernels are the
backward pass. `kernel_id` is a `KernelId`, and `packing.py` describes the layout of the rows.
"""

import numpy as np

from embedlab.jit.compiler import Floats, inline_kernel, inner_kernel
from embedlab.kge.engines.kernels.maths import F
from embedlab.kge.engines.kernels.tiles import (
    GRADIENT_IS_MATMUL,
    STEP,
    TILE_ROWS,
    gradient_tile,
    sum_pair,
    sum_tile,
)
from embedlab.kge.models.comparators import TINY, KernelId

_gradient_block, _gradient_pair = gradient_tile(TILE_ROWS), gradient_tile(1)

_L2_CACHE_FLOATS = 2**16
"""About how many values of one operand should stay in the CPU's second-level cache."""
_GRADIENT_ROWS, _GRADIENT_DEPTH = 128, 256
"""The backward pass takes this many rows of its first and of its second operand at a time."""


@inline_kernel
def similarity(kernel_id: int, total: F) -> F:
    """Convert a sum of terms to a similarity, by negating distances and taking L2's root."""
    if kernel_id == KernelId.DOT:
        return total
    return F(-np.sqrt(total + F(TINY))) if kernel_id == KernelId.L2 else -total


@inline_kernel
def gradient_weight(kernel_id: int, grad: F, similarity: F) -> F:
    """Convert the loss's gradient for a similarity to the weight that the gradient tiles take."""
    if kernel_id == KernelId.DOT:
        return grad
    return -grad / similarity if kernel_id == KernelId.L2 else -grad


@inner_kernel
def sum_matrix(kernel_id: int, a: Floats, panels: Floats, m: int, out: Floats) -> None:
    """Set `out[i, j]` to the sum of the terms of `a[i]` and `b[j]`, given the `panels` of b [m]."""
    width = a.shape[1]
    block = max(_L2_CACHE_FLOATS // width // STEP, 4) * STEP
    for start in range(0, len(a), block):
        for j in range(0, m, STEP):
            for i in range(start, min(start + block, len(a)), TILE_ROWS):
                sum_tile((kernel_id, a, i, panels, j // STEP * width, out, j))


@inner_kernel
def sum_pairs(kernel_id: int, a: Floats, b: Floats, out: Floats) -> None:
    """Set `out[i, 0]` to the sum of the terms of `a[i]` and `b[i]`."""
    for i in range(len(a)):
        sum_pair((kernel_id, a, b, i, out))


@inner_kernel
def matrix_gradients(
    kernel_id: int, a: Floats, b: Floats, weights: Floats, totals: Floats, a_grads: Floats
) -> None:
    """Set `a_grads[i]` to the sum of the gradients from each `b[j]`, weighted by `weights[i, j]`.

    `totals` [len(a), 1] is scratch space.
    """
    as_matmul = kernel_id in GRADIENT_IS_MATMUL
    if as_matmul:
        kernel_id = KernelId.DOT.value  # Its gradient is Σ w·b, and a·Σ w is subtracted below.
    for start in range(0, len(a), _GRADIENT_ROWS):
        for j in range(0, len(b), _GRADIENT_DEPTH):
            count = min(_GRADIENT_DEPTH, len(b) - j)
            for d in range(0, a.shape[1], STEP):
                for i in range(start, min(start + _GRADIENT_ROWS, len(a)), TILE_ROWS):
                    _gradient_block((kernel_id, a, i, b, j, count, weights, j, d, j > 0, a_grads))
    if as_matmul:
        for i in range(len(a)):
            total = F(0)
            for j in range(len(b)):
                total += weights[i, j]
            totals[i, 0] = -total
        pair_gradients(kernel_id, a, a, totals, np.bool_(True), a_grads)


@inner_kernel
def pair_gradients(
    kernel_id: int, a: Floats, b: Floats, weights: Floats, adds: np.bool_, a_grads: Floats
) -> None:
    """Set `a_grads[i]` to the gradient from `b[i]` times `weights[i, 0]`, or add it if `adds`."""
    for i in range(len(a)):
        for d in range(0, a.shape[1], STEP):
            _gradient_pair((kernel_id, a, i, b, i, 1, weights, 0, d, adds, a_grads))
