"""The compiled version of `EmbeddingTable.update`: sparse Adagrad."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embedlab.jit.compiler import Floats, Ids, inline_kernel, inner_kernel, kernel
from embedlab.jit.prefetch import AHEAD, prefetch_row
from embedlab.jit.threads import in_parallel

EPSILON = 1e-10
"""This is added to Adagrad's denominator, to avoid dividing by zero."""
_PARTITIONS = 16
"""The rows of an update are split into this many parts, which run in parallel."""


class Table(NamedTuple):
    """An `EmbeddingTable` and its learning rate, as a kernel takes them."""

    weights: Floats
    """The embeddings [rows, dim]."""
    state: Floats
    """Adagrad's accumulators: [rows, 1] if it is row-wise, and otherwise [rows, dim]."""
    learning_rate: float
    rate_factors: Floats
    """This is empty, or [rows] and multiplies each row's learning rate."""


@kernel
def adagrad(table: Table, ids: Ids, gradients: tuple[Floats, ...]) -> None:
    """Apply one Adagrad step to the rows `ids` [n] of `table`.

    `gradients` holds matrices [..., dim] with n rows in all.
    """
    is_first, next_repeat = _chain_repeats(ids, len(table.weights))
    totals = np.empty((_PARTITIONS, table.weights.shape[1]), np.float32)
    # Each row belongs to one partition and is summed in order, so threads never change the result.
    in_parallel(_update_rows, _PARTITIONS, (table, ids, gradients, is_first, next_repeat, totals))


@inner_kernel
def _update_rows(
    partition: int,
    table: Table,
    ids: Ids,
    gradients: tuple[Floats, ...],
    is_first: NDArray[np.bool_],
    next_repeat: Ids,
    totals: Floats,
) -> None:
    """Update the rows that first occur in one partition. `totals[partition]` is scratch space.

    A partition is the same slice of every matrix, which the same thread has probably just written.
    """
    offset, total = 0, totals[partition]
    for matrix in gradients:
        stop = offset + (partition + 1) * len(matrix) // _PARTITIONS
        for first in range(offset + partition * len(matrix) // _PARTITIONS, stop):
            prefetch_row(table.weights, ids[min(first + AHEAD, stop - 1)])
            if not is_first[first]:
                continue
            gradient, position = matrix[first - offset], next_repeat[first]
            if position >= 0:
                for d in range(len(total)):
                    total[d] = gradient[d]
                gradient = total
            while position >= 0:
                part, row = _locate(gradients, position)
                repeat, position = gradients[part][row], next_repeat[position]
                for d in range(len(total)):
                    total[d] += repeat[d]
            _update_row(table, ids[first], gradient)
        offset += len(matrix)


@inline_kernel
def _update_row(table: Table, row: int, gradient: Floats) -> None:
    rate, state, weights = np.float32(table.learning_rate), table.state[row], table.weights[row]
    if len(table.rate_factors):
        rate *= np.float32(table.rate_factors[row])
    # `accumulated` is a local copy: under Hogwild another process may overwrite the shared one.
    if len(state) > 1:
        for d in range(len(gradient)):
            state[d] = accumulated = state[d] + gradient[d] * gradient[d]
            weights[d] -= rate * gradient[d] / (np.sqrt(accumulated) + np.float32(EPSILON))
        return
    squares = np.float32(0)
    for d in range(len(gradient)):
        squares += gradient[d] * gradient[d]
    state[0] = accumulated = state[0] + squares / np.float32(len(gradient))
    rate /= np.sqrt(accumulated) + np.float32(EPSILON)
    for d in range(len(gradient)):
        weights[d] -= rate * gradient[d]


@kernel
def add_rows(total: Floats, positions: Ids, rows: Floats) -> None:
    """Add each of `rows` [n, dim] to the row of `total` that `positions` [n] gives."""
    for i, position in enumerate(positions):
        if not 0 <= position < len(total):
            raise IndexError("an id is outside the table")
        for d in range(rows.shape[1]):
            total[position, d] += rows[i, d]


@inline_kernel
def _locate(gradients: tuple[Floats, ...], position: int) -> tuple[int, int]:
    """Return which of the matrices holds row number `position` of them all, and its row there."""
    part = 0
    while position >= len(gradients[part]):
        position -= len(gradients[part])
        part += 1
    return part, position


@kernel
def _chain_repeats(ids: Ids, rows: int) -> tuple[NDArray[np.bool_], Ids]:
    """Link the repeats of each id, so that their gradients can be summed without sorting.

    For each position, returns whether its id occurs there first, and its next position or -1.
    """
    size = 16
    while size < 4 * len(ids):
        size *= 2
    latest = np.empty(size, np.int32)  # a hash table from an id to its latest position
    is_first, next_repeat = np.empty(len(ids), np.bool_), np.empty(len(ids), np.int64)
    for slot in range(size):
        latest[slot] = -1
    for position, row in enumerate(ids):
        if not 0 <= row < rows:
            raise IndexError("an id is outside the table")
        slot = (row * 2654435761 >> 8) & (size - 1)
        while latest[slot] >= 0 and ids[latest[slot]] != row:
            slot = (slot + 1) & (size - 1)
        is_first[position], next_repeat[position] = latest[slot] < 0, -1
        if latest[slot] >= 0:
            next_repeat[latest[slot]] = position
        latest[slot] = position
    return is_first, next_repeat
