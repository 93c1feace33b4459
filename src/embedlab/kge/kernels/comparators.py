"""Twins of `kge/comparators.py`, with their gradients."""

import numpy as np

from embedlab.core.jit import Floats, inline_kernel, kernel
from embedlab.kge.comparators import TINY, Twin
from embedlab.kge.kernels.maths import F, signed


@kernel
def matrix(twin: Twin, queries: Floats, candidates: Floats, out: Floats) -> None:
    """Fill `out` [n, m] with the similarities of `queries` [n, width] and `candidates` [m, width]."""
    if twin in (Twin.DOT, Twin.L2):
        np.dot(queries, candidates.T, out)
        if twin == Twin.L2:
            _products_to_distances(queries, candidates, out)
        return
    for i in range(len(queries)):
        for j in range(len(candidates)):
            out[i, j] = pair(twin, queries[i], candidates[j])


@kernel
def matrix_gradients(
    twin: Twin,
    queries: Floats,
    candidates: Floats,
    similarities: Floats,
    slopes: Floats,
    to_queries: Floats,
    to_candidates: Floats,
) -> None:
    """Fill the last two with the gradients of Σ `slopes`·`similarities`. Spoils `slopes`."""
    if twin == Twin.L2:
        for i in range(len(queries)):
            for j in range(len(candidates)):
                slopes[i, j] /= -similarities[i, j]
    if twin in (Twin.DOT, Twin.L2):
        np.dot(slopes, candidates, to_queries)
        np.dot(slopes.T, queries, to_candidates)
        if twin == Twin.L2:
            _pull_back(queries, candidates, slopes, to_queries, to_candidates)
        return
    to_queries[:] = 0
    to_candidates[:] = 0
    for i in range(len(queries)):
        for j in range(len(candidates)):
            if slopes[i, j] != 0:
                add_pair_gradients(
                    twin, queries[i], candidates[j], slopes[i, j], to_queries[i], to_candidates[j]
                )


@inline_kernel
def pair(twin: Twin, a: Floats, b: Floats) -> F:
    total = F(0)
    half = len(a) // 2
    a2, b2 = a[half:], b[half:]
    if twin == Twin.DOT:
        for d in range(len(a)):
            total += a[d] * b[d]
        return total
    if twin == Twin.L1:
        for d in range(len(a)):
            total += abs(a[d] - b[d])
    elif twin == Twin.L2:
        for d in range(len(a)):
            total += (a[d] - b[d]) * (a[d] - b[d])
        total = np.sqrt(total + F(TINY))
    elif twin == Twin.MODULUS:
        for d in range(half):
            x, y = a[d] - b[d], a2[d] - b2[d]
            total += np.sqrt(x * x + y * y + F(TINY))
    else:
        for d in range(half):
            total += abs(a[d] * b2[d] - a2[d] * b[d])
    return -total


@inline_kernel
def add_pair_gradients(
    twin: Twin, a: Floats, b: Floats, slope: F, to_a: Floats, to_b: Floats
) -> None:
    half = len(a) // 2
    a2, b2, to_a2, to_b2 = a[half:], b[half:], to_a[half:], to_b[half:]
    if twin == Twin.DOT:
        for d in range(len(a)):
            to_a[d] += slope * b[d]
            to_b[d] += slope * a[d]
    elif twin == Twin.L1:
        for d in range(len(a)):
            push = signed(slope, a[d] - b[d])
            to_a[d] -= push
            to_b[d] += push
    elif twin == Twin.L2:
        rate = slope / -pair(twin, a, b)
        for d in range(len(a)):
            push = rate * (a[d] - b[d])
            to_a[d] -= push
            to_b[d] += push
    elif twin == Twin.MODULUS:
        for d in range(half):
            x, y = a[d] - b[d], a2[d] - b2[d]
            rate = slope / np.sqrt(x * x + y * y + F(TINY))
            to_a[d] -= rate * x
            to_b[d] += rate * x
            to_a2[d] -= rate * y
            to_b2[d] += rate * y
    else:
        for d in range(half):
            sin_a, cos_a, sin_b, cos_b = a[d], a2[d], b[d], b2[d]
            push = signed(slope, sin_a * cos_b - cos_a * sin_b)
            to_a[d] -= push * cos_b
            to_a2[d] += push * sin_b
            to_b[d] += push * cos_a
            to_b2[d] -= push * sin_a


@kernel
def _products_to_distances(queries: Floats, candidates: Floats, out: Floats) -> None:
    lengths = np.empty(len(candidates), np.float32)
    for j in range(len(candidates)):
        lengths[j] = pair(Twin.DOT, candidates[j], candidates[j])
    for i in range(len(queries)):
        length = pair(Twin.DOT, queries[i], queries[i])
        for j in range(len(candidates)):
            squared = length + lengths[j] - F(2) * out[i, j]
            out[i, j] = -np.sqrt((F(0) if squared < F(0) else squared) + F(TINY))


@kernel
def _pull_back(
    queries: Floats, candidates: Floats, rates: Floats, to_queries: Floats, to_candidates: Floats
) -> None:
    """Turn Σ rate·other into Σ rate·(other − own), for the rows of both sides."""
    column_totals = np.zeros(len(candidates), np.float32)
    for i in range(len(queries)):
        total = F(0)
        for j in range(len(candidates)):
            total += rates[i, j]
            column_totals[j] += rates[i, j]
        for d in range(queries.shape[1]):
            to_queries[i, d] -= total * queries[i, d]
    for j in range(len(candidates)):
        total = column_totals[j]
        for d in range(queries.shape[1]):
            to_candidates[j, d] -= total * candidates[j, d]
