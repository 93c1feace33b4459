"""Find exact nearest neighbours by brute force, in blocks that bound the memory used."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from embedlab.errors import EmbedlabError
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.vectors.labels import LabelIndex
from embedlab.vectors.settings import Metric

Doubles = NDArray[np.float64]
Rows = NDArray[np.int64]

QUERY_BLOCK, CANDIDATE_BLOCK = 512, 4096
"""Distances are computed for this many queries and candidates at a time."""


def similar(
    vectors: Vectors, label: str | ArrayLike, *, metric: Metric = "cosine", top: int = 10
) -> list[tuple[str, float]]:
    """Return the `top` labels nearest to `label` as (label, score) pairs, nearest first.

    `label` may also be a vector [dim], such as that of a new text. The score is a similarity for
    `cosine` and `dot`, and a distance for `l2` and `l1`.
    """
    if isinstance(label, str):
        return neighbours(vectors, [LabelIndex(vectors.labels).find(label)], metric, top)[0]
    return neighbours_of_new(vectors, np.asarray(label, np.float32)[None], metric, top)[0]


def neighbours(
    vectors: Vectors, queries: Sequence[int], metric: Metric, top: int
) -> list[list[tuple[str, float]]]:
    """Return the (label, score) pairs nearest to each of the rows `queries`, nearest first."""
    return _labelled(
        vectors, *nearest_rows(vectors.matrix, np.array(queries, np.int64), metric, top)
    )


def neighbours_of_new(
    vectors: Vectors, queries: NDArray[np.float32], metric: Metric, top: int
) -> list[list[tuple[str, float]]]:
    """Do what `neighbours` does for `queries` [n, dim] that are not in the table."""
    if queries.shape[1:] != vectors.matrix.shape[1:]:
        raise EmbedlabError(f"a query must be a vector of {vectors.matrix.shape[1]} numbers.")
    no_rows = np.full(len(queries), -1)
    return _labelled(vectors, *_nearest(vectors.matrix, queries, no_rows, metric, top))


def _labelled(vectors: Vectors, rows: Rows, scores: Doubles) -> list[list[tuple[str, float]]]:
    results = []
    for query_rows, query_scores in zip(rows.tolist(), scores.tolist(), strict=True):
        pairs = zip(query_rows, query_scores, strict=True)
        results.append([(vectors.labels[row], score) for row, score in pairs if row >= 0])
    return results


def nearest_rows(
    matrix: NDArray[np.float32], queries: Rows, metric: Metric, top: int
) -> tuple[Rows, Doubles]:
    """Return the indices and the scores, both [queries, top], of each query's nearest rows.

    `queries` holds row indices into `matrix` [rows, dim], and a query is not its own neighbour.
    Ties go to the earlier row. Rows with NaN or infinite values have no neighbours and are never
    returned. Missing neighbours have the index -1.
    """
    return _nearest(matrix, matrix[queries], queries, metric, top)


def _nearest(
    matrix: NDArray[np.float32],
    queries: NDArray[np.float32],
    own_rows: Rows,
    metric: Metric,
    top: int,
) -> tuple[Rows, Doubles]:
    """Search for `queries` [n, dim], and leave out each one's own row of `own_rows` [n], or -1."""
    if metric not in get_args(Metric) or top < 1:
        raise ValueError(f"metric must be one of {get_args(Metric)}, and top at least 1")
    top = min(top, len(matrix))
    rows, costs = np.full((len(queries), top), -1), np.full((len(queries), top), np.inf)
    with np.errstate(invalid="ignore"):
        for start in range(0, len(matrix), CANDIDATE_BLOCK):
            block = _prepare_rows(matrix[start : start + CANDIDATE_BLOCK], metric)
            for first in range(0, len(queries), QUERY_BLOCK):
                part = slice(first, first + QUERY_BLOCK)
                block_costs = _pairwise_costs(_prepare_rows(queries[part], metric), block, metric)
                # Mask each query's own row, if it is in this block.
                own_columns = own_rows[part] - start
                inside = np.flatnonzero((own_columns >= 0) & (own_columns < len(block)))
                block_costs[inside, own_columns[inside]] = np.nan
                _merge_top_k(rows[part], costs[part], block_costs, start)
    if metric == "l2":
        return rows, np.sqrt(costs)
    if metric == "l1":
        return rows, costs
    return rows, 0.0 - costs  # Unlike negation, this never gives a score of -0.0.


def _prepare_rows(rows: NDArray[np.float32], metric: Metric) -> Doubles:
    """Convert rows [n, dim] to float64, and normalise them for the cosine metric.

    In float64, products of float32 values neither overflow nor round. A row with an infinite value
    becomes NaN.
    """
    doubles = rows.astype(np.float64)
    norms = np.sqrt(np.einsum("ij,ij->i", doubles, doubles))
    doubles[np.isinf(norms)] = np.nan
    if metric == "cosine":
        doubles /= np.where(norms > 0, norms, 1)[:, None]
    return doubles


def _pairwise_costs(queries: Doubles, block: Doubles, metric: Metric) -> Doubles:
    """Return costs [queries, block], where lower is nearer. For `l2` they are squared distances."""
    if metric == "l1":
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(queries, block, "cityblock"))
    costs = -queries @ block.T
    if metric == "l2":
        squares = np.square(queries).sum(axis=1)[:, None] + np.square(block).sum(axis=1)
        costs = squares + 2 * costs
        # For near-duplicates that formula suffers from cancellation, so subtract them directly.
        close = costs < 1e-6 * squares
        for query in np.flatnonzero(close.any(axis=1)):
            costs[query, close[query]] = np.square(block[close[query]] - queries[query]).sum(axis=1)
    return costs


def _merge_top_k(rows: Rows, costs: Doubles, block_costs: Doubles, start: int) -> None:
    """Merge a block's costs [queries, block] into the running top-k, in place.

    `rows` and `costs` are [queries, top] and sorted by cost. The block begins at row `start`.
    """
    count, top = costs.shape
    better = block_costs < costs[:, -1:]
    # If many candidates beat the current worst, keep only the block's own top-k before sorting.
    if top < block_costs.shape[1] and np.count_nonzero(better) > 4 * costs.size:
        better &= ~(block_costs > np.partition(block_costs, top - 1, axis=1)[:, top - 1 : top])
    query, column = np.divmod(np.flatnonzero(better), block_costs.shape[1])
    query_ids = np.concatenate([np.repeat(np.arange(count), top), query])
    all_rows = np.concatenate([rows.ravel(), start + column])
    all_costs = np.concatenate([costs.ravel(), block_costs[query, column]])
    order = np.lexsort((all_costs, query_ids))  # The sort is stable, so earlier rows win ties.
    query_starts = np.searchsorted(query_ids[order], np.arange(count))
    best = order[query_starts[:, None] + np.arange(top)]
    rows[:], costs[:] = all_rows[best], all_costs[best]
