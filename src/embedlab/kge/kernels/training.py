"""From queries to the loss and its gradients, one chunk at a time so that it stays in cache."""

from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from embedlab.core.jit import Floats, Ids, inline_kernel, kernel, threaded_kernel
from embedlab.kge.comparators import Twin
from embedlab.kge.kernels import comparators
from embedlab.kge.kernels.losses import loss_of_row
from embedlab.kge.kernels.maths import F
from embedlab.kge.losses import EXCLUDED, Loss


class Scoring(NamedTuple):
    """A score is `offset` + `scale`·similarity."""

    twin: Twin
    offset: float
    scale: float


@threaded_kernel
def gather(table: Floats, ids: Ids, out: Floats) -> None:
    for i in prange(len(ids)):
        _copy(table[ids[i]], out[i])


@inline_kernel
def _copy(source: Floats, destination: Floats) -> None:
    for d in range(len(source)):
        destination[d] = source[d]


@threaded_kernel
def contrast(
    scoring: Scoring,
    loss: Loss,
    queries: Floats,
    weights: Floats,
    answer_table: Floats,
    answers: Ids,
    negative_table: Floats,
    negatives: Ids,
    corrections: Floats,
    excluded: NDArray[np.bool_],
    to_queries: Floats,
    to_answers: Floats,
    to_negatives: Floats,
) -> tuple[float, float]:
    """The summed loss, and its slope in the scale. The last three arguments get the gradients.

    `queries` is [n, width]; `weights` and `answers` are [n]; `negatives` is [chunks, m]. The ids
    are rows of their tables. `corrections` [m] and `excluded` [n, m] may be empty. Each chunk is
    cut into the same number of pieces, one to a thread: `to_negatives` is [pieces, m, width].
    """
    pieces = len(to_negatives)
    totals = np.empty((2, pieces), np.float64)
    for piece in prange(pieces):
        start, stop = piece * len(queries) // pieces, (piece + 1) * len(queries) // pieces
        totals[0, piece], totals[1, piece] = _contrast_piece(
            scoring,
            loss,
            queries[start:stop],
            weights[start:stop],
            _rows(answer_table, answers[start:stop]),
            _rows(negative_table, negatives[piece * len(negatives) // pieces]),
            corrections,
            excluded[start:stop],
            to_queries[start:stop],
            to_answers[start:stop],
            to_negatives[piece],
        )
    return totals[0].sum(), totals[1].sum()


@kernel
def _rows(table: Floats, ids: Ids) -> Floats:
    rows = np.empty((len(ids), table.shape[1]), np.float32)
    for i in range(len(ids)):
        _copy(table[ids[i]], rows[i])
    return rows


@kernel
def _contrast_piece(
    scoring: Scoring,
    loss: Loss,
    queries: Floats,
    weights: Floats,
    answers: Floats,
    negatives: Floats,
    corrections: Floats,
    excluded: NDArray[np.bool_],
    to_queries: Floats,
    to_answers: Floats,
    to_negatives: Floats,
) -> tuple[float, float]:
    twin, offset, scale = scoring.twin, F(scoring.offset), F(scoring.scale)
    n, m = len(queries), len(negatives)
    similarities, slopes = np.empty((n, m), np.float32), np.empty((n, m), np.float32)
    answer_slopes = np.empty(n, np.float32)
    comparators.matrix(twin, queries, negatives, similarities)
    total = scale_slope = 0.0
    for i in range(n):
        for j in range(m):
            slopes[i, j] = offset + scale * similarities[i, j]
        if len(corrections):
            for j in range(m):
                slopes[i, j] = F(EXCLUDED) if excluded[i, j] else slopes[i, j] + corrections[j]
        similarity = comparators.pair(twin, queries[i], answers[i])
        value, slope = loss_of_row(loss, offset + scale * similarity, slopes[i], weights[i])
        total += value
        answer_slopes[i] = scale * slope
        row_slope = slope * similarity
        for j in range(m):
            row_slope += slopes[i, j] * similarities[i, j]
            slopes[i, j] *= scale
        scale_slope += row_slope
    comparators.matrix_gradients(
        twin, queries, negatives, similarities, slopes, to_queries, to_negatives
    )
    for i in range(n):
        for d in range(queries.shape[1]):
            to_answers[i, d] = 0
        comparators.add_pair_gradients(
            twin, queries[i], answers[i], answer_slopes[i], to_queries[i], to_answers[i]
        )
    return total, scale_slope
