"""Kernels for evaluation: scoring all candidates, and counting those that beat the true answer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embedlab.jit.compiler import Floats, inner_kernel, kernel
from embedlab.jit.threads import in_parallel
from embedlab.kge.engines.kernels import comparators
from embedlab.kge.engines.kernels.packing import (
    pack_row,
    packed_zeros,
    padded_zeros,
    panel_zeros,
    to_panels,
)

_BLOCK = 96
"""How many candidates a thread scores at a time."""


class Space(NamedTuple):
    """The memory that `similarities` works in. Every array starts with an axis for the threads."""

    queries: Floats
    panels: Floats
    candidates: Floats
    sums: Floats

    @classmethod
    def allocate(cls, threads: int, queries: int, width: int) -> "Space":
        """Make room for up to this many `queries` of this `width`."""
        return cls(
            packed_zeros(threads, queries, width),
            panel_zeros(threads, queries, width),
            packed_zeros(threads, _BLOCK, width),
            padded_zeros(threads, _BLOCK, queries),
        )


@kernel
def similarities(
    kernel_id: int, candidates: Floats, queries: Floats, out: Floats, space: Space
) -> None:
    """Compare `candidates` [m, width] with `queries` [n, width], and fill `out` [m, n]."""
    in_parallel(_compare_share, len(space.sums), (kernel_id, candidates, queries, out, space))


@inner_kernel
def _compare_share(
    thread: int, kernel_id: int, candidates: Floats, queries: Floats, out: Floats, space: Space
) -> None:
    n, panels, sums = len(queries), space.panels[thread], space.sums[thread]
    for j in range(n):
        pack_row(queries[j], space.queries[thread, j])
    to_panels(space.queries[thread, :n], panels)
    for start in range(thread * _BLOCK, len(candidates), len(space.sums) * _BLOCK):
        block = space.candidates[thread, : len(candidates) - start]
        for i in range(len(block)):
            pack_row(candidates[start + i], block[i])
        comparators.sum_matrix(kernel_id, block, panels, n, sums)
        for i in range(len(block)):
            row = out[start + i]
            for j in range(n):
                row[j] = comparators.similarity(kernel_id, sums[i, j])


@kernel
def count(scores: Floats, true_scores: Floats, counts: NDArray[np.int32]) -> None:
    """Count the `scores` [m, n] above, equal to and below each column's true score [n].

    Each thread adds the counts of its own rows to `counts` [threads, 3, n].
    """
    in_parallel(_count_share, len(counts), (scores, true_scores, counts))


@inner_kernel
def _count_share(
    thread: int, scores: Floats, true_scores: Floats, counts: NDArray[np.int32]
) -> None:
    above, equal, below = counts[thread, 0], counts[thread, 1], counts[thread, 2]
    # These are the blocks that this thread has just scored, so they may still be in its cache.
    for start in range(thread * _BLOCK, len(scores), len(counts) * _BLOCK):
        for row in range(start, min(start + _BLOCK, len(scores))):
            for j in range(len(true_scores)):
                score, true_score = scores[row, j], true_scores[j]
                above[j] += np.int32(score > true_score)
                equal[j] += np.int32(score == true_score)
                below[j] += np.int32(score < true_score)
