"""The middle of a training step: the scores of packed rows, their loss, and the backward pass."""

from typing import NamedTuple

import numpy as np

from embedlab.jit.compiler import Floats, Ids, inline_kernel, inner_kernel
from embedlab.kge.engines.kernels import comparators
from embedlab.kge.engines.kernels.losses import loss_of_row
from embedlab.kge.engines.kernels.maths import F
from embedlab.kge.engines.kernels.packing import packed_zeros, padded_zeros, panel_zeros, to_panels
from embedlab.kge.models.losses import EXCLUDED, Loss


class Scoring(NamedTuple):
    """How to compute a score: `offset` + `scale` times the similarity of query and candidate."""

    query_id: int
    """A `QueryId`, which says how the query is made."""
    kernel_id: int
    """A `KernelId`, which says how the similarity is measured."""
    offset: float
    scale: float


class Space(NamedTuple):
    """The memory that a step works in. Every array starts with an axis for the threads."""

    queries: Floats
    answers: Floats
    negatives: Floats
    query_grads: Floats
    answer_grads: Floats
    negative_grads: Floats
    panels: Floats
    """The negatives again, transposed for the forward pass."""
    against_negatives: Floats
    """The similarities [n, m], and later the weights of the backward pass."""
    against_answers: Floats
    """The same for the true answers, [n, 1]."""
    totals: Floats
    """Scratch space for `matrix_gradients`."""
    scores: Floats
    """One query's scores [m]."""
    rows: Floats
    """Scratch rows in the ordinary layout."""

    @classmethod
    def allocate(cls, threads: int, n: int, m: int, width: int) -> "Space":
        """Make room for up to `n` queries and `m` negatives of this `width`."""
        return cls(
            queries=packed_zeros(threads, n, width),
            answers=packed_zeros(threads, n, width),
            negatives=packed_zeros(threads, m, width),
            query_grads=packed_zeros(threads, n, width),
            answer_grads=packed_zeros(threads, n, width),
            negative_grads=packed_zeros(threads, m, width),
            panels=panel_zeros(threads, m, width),
            against_negatives=padded_zeros(threads, n, m),
            against_answers=padded_zeros(threads, n, 1),
            totals=padded_zeros(threads, max(n, m), 1),
            scores=padded_zeros(threads, 1, m),
            # The spare rows keep two threads from writing to one cache line.
            rows=np.zeros((threads, 16, width), np.float32),
        )


@inner_kernel
def score_and_backpropagate(
    scoring: Scoring,
    loss: Loss,
    space: Space,
    thread: int,
    m: int,
    weights: Floats,
    corrections: Floats,
    query_columns: Ids,
) -> tuple[float, float]:
    """Compare the thread's n queries with their answers, and with the `m` negatives they share.

    Fills the thread's gradients in `space`, and returns the summed loss and the scale's gradient.
    `weights` [n], `corrections` [m] and `query_columns` [n, 2] are as in `Batch`.
    """
    kernel_id, offset, scale = scoring.kernel_id, F(scoring.offset), F(scoring.scale)
    n = len(weights)
    queries, answers = space.queries[thread, :n], space.answers[thread, :n]
    negatives, scores = space.negatives[thread, :m], space.scores[thread, 0, :m]
    against_negatives = space.against_negatives[thread]
    against_answers = space.against_answers[thread]

    # Forward pass.
    to_panels(negatives, space.panels[thread])
    comparators.sum_matrix(kernel_id, queries, space.panels[thread], m, against_negatives)
    comparators.sum_pairs(kernel_id, queries, answers, against_answers)

    # Each query's loss, and its gradient with respect to each similarity.
    total = scale_grad = 0.0
    for i in range(n):
        row = against_negatives[i]
        for j in range(m):
            row[j] = comparators.similarity(kernel_id, row[j])
            scores[j] = offset + scale * row[j]
        if len(corrections):
            _apply_logq_correction(scores, corrections, query_columns[i, 0], query_columns[i, 1])
        similarity = comparators.similarity(kernel_id, against_answers[i, 0])
        value, grad = loss_of_row(loss, offset + scale * similarity, scores, weights[i])
        against_answers[i, 0] = comparators.gradient_weight(kernel_id, scale * grad, similarity)
        row_scale_grad = grad * similarity
        for j in range(m):
            row_scale_grad += scores[j] * row[j]
            row[j] = comparators.gradient_weight(kernel_id, scale * scores[j], row[j])
        total, scale_grad = total + np.float64(value), scale_grad + np.float64(row_scale_grad)

    # Backward pass, to the queries, the negatives and the answers in turn.
    matrix, totals = against_negatives[:, :m], space.totals[thread]
    grads = space.query_grads[thread]
    comparators.matrix_gradients(kernel_id, queries, negatives, matrix, totals, grads)
    comparators.pair_gradients(kernel_id, queries, answers, against_answers, np.bool_(True), grads)
    grads = space.negative_grads[thread]
    comparators.matrix_gradients(kernel_id, negatives, queries, matrix.T, totals, grads)
    grads = space.answer_grads[thread]
    comparators.pair_gradients(kernel_id, answers, queries, against_answers, np.bool_(False), grads)
    return total, scale_grad


@inline_kernel
def _apply_logq_correction(scores: Floats, corrections: Floats, anchor: int, answer: int) -> None:
    """Correct one query's logits [m], except in the column `anchor`, and mask its `answer`."""
    for j in range(len(scores)):
        scores[j] += corrections[j]
    if anchor >= 0:
        scores[anchor] -= corrections[anchor]
    if answer >= 0:
        scores[answer] = F(EXCLUDED)
