"""The compiled twin of `EmbeddingTable.update`."""

import numpy as np
from numba import prange

from embedlab.core.jit import Floats, Ids, kernel, threaded_kernel

EPSILON = 1e-10
_LANES = 16


@threaded_kernel
def adagrad(
    weights: Floats, state: Floats, ids: Ids, gradients: tuple[Floats, ...], learning_rate: float
) -> None:
    """`ids` [n] names the row of each of the n gradients in `gradients`, taken end to end."""
    firsts, following = _chain_repeats(ids, len(weights))
    dim = weights.shape[1]
    # Each row belongs to one lane and is summed in order, so threads never change the result.
    for lane in prange(_LANES):
        total = np.empty(dim, np.float32)
        for first in firsts[lane::_LANES]:
            for d in range(dim):
                total[d] = 0
            position = first
            while position >= 0:
                part, offset = 0, position
                while offset >= len(gradients[part]):
                    offset -= len(gradients[part])
                    part += 1
                gradient = gradients[part]
                for d in range(dim):
                    total[d] += gradient[offset, d]
                position = following[position]
            squares = np.float32(0)
            for d in range(dim):
                squares += total[d] * total[d]
            row = ids[first]
            # A local copy: under Hogwild another process may overwrite the shared one.
            accumulated = state[row] + squares / np.float32(dim)
            state[row] = accumulated
            rate = np.float32(learning_rate / (np.sqrt(accumulated) + EPSILON))
            for d in range(dim):
                weights[row, d] -= rate * total[d]


@kernel
def _chain_repeats(ids: Ids, rows: int) -> tuple[Ids, Ids]:
    """The first position of each distinct id, and each position's next with that id, or -1."""
    size = 16
    while size < 4 * len(ids):
        size *= 2
    latest = np.full(size, -1, np.int32)  # a hash table from an id to where it last stood
    following = np.full(len(ids), -1, np.int64)
    firsts = np.empty(len(ids), np.int64)
    distinct = 0
    for position, row in enumerate(ids):
        if not 0 <= row < rows:
            raise IndexError("an id is outside the table")
        slot = (row * 2654435761 >> 8) & (size - 1)
        while latest[slot] >= 0 and ids[latest[slot]] != row:
            slot = (slot + 1) & (size - 1)
        if latest[slot] < 0:
            firsts[distinct] = position
            distinct += 1
        else:
            following[latest[slot]] = position
        latest[slot] = position
    return firsts[:distinct], following
