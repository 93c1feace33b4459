"""The fused kernel that takes a batch from its ids to its loss and gradients.

Each thread takes whole pieces of the batch through every stage, so their rows stay in its cache.
"""

from typing import NamedTuple

import numpy as np
from numba import prange
from numpy.typing import NDArray

from embedlab.jit.compiler import Floats, Ids, inline_kernel, inner_kernel, kernel, threaded_kernel
from embedlab.jit.prefetch import AHEAD, prefetch_row
from embedlab.jit.threads import in_parallel
from embedlab.kge.engines.kernels import queries
from embedlab.kge.engines.kernels.losses import penalise
from embedlab.kge.engines.kernels.packing import pack, pack_row, unpack_row
from embedlab.kge.engines.kernels.queries import QueryId
from embedlab.kge.engines.kernels.scores import Scoring, Space, score_and_backpropagate
from embedlab.kge.models.losses import Objective


class Rows(NamedTuple):
    """One role in a batch, such as its answers: where their embeddings are, and their gradients."""

    table: Floats
    ids: Ids
    """The rows of `table`, [n]. The negatives have m for each piece, [pieces × m]."""
    grads: Floats
    """The kernel writes each id's gradient here, [len(ids), width]."""


class Step(NamedTuple):
    """A `Batch` as the kernel takes it: without the chunks' axis, and empty in place of None.

    It is cut into pieces of equal size. The examples of a piece share their negatives.
    """

    sign: float
    """1 if the queries ask for tails, and -1 for heads."""
    anchors: Rows
    relations: Rows
    answers: Rows
    negatives: Rows
    weights: Floats
    corrections: Floats
    """These keep their shape [chunks or 1, m]."""
    query_columns: Ids
    dropout: Floats
    totals: NDArray[np.float64]
    """The kernel writes each piece's loss and its gradient for the scale here, [pieces, 2]."""


@threaded_kernel
def gather(table: Floats, ids: Ids, out: Floats) -> None:
    """Copy the rows `ids` [n] of `table` to `out` [n, dim]."""
    for i in prange(len(ids)):
        prefetch_row(table, ids[min(i + AHEAD, len(ids) - 1)])
        row = ids[i]
        for d in range(table.shape[1]):
            out[i, d] = table[row, d]


@kernel
def loss_and_gradients(step: Step, scoring: Scoring, objective: Objective, space: Space) -> float:
    """Call `process_step` from Python. Only other kernels can call an inner kernel."""
    return process_step(step, scoring, objective, space)


@inner_kernel
def process_step(step: Step, scoring: Scoring, objective: Objective, space: Space) -> float:
    """Fill the step's `totals` and the `grads` of every role, and return the summed loss."""
    in_parallel(_process_pieces, len(space.rows), (step, scoring, objective, space))
    loss = 0.0
    for piece in range(len(step.totals)):
        loss += step.totals[piece, 0]
    return loss


@inner_kernel
def _process_pieces(
    thread: int, step: Step, scoring: Scoring, objective: Objective, space: Space
) -> None:
    """Do one thread's share of `process_step`."""
    threads, pieces, n = len(space.rows), len(step.totals), len(step.weights)
    m = len(step.negatives.ids) // pieces
    for piece in range(thread * pieces // threads, (thread + 1) * pieces // threads):
        start, stop = piece * n // pieces, (piece + 1) * n // pieces
        _build_queries(
            step, scoring.query_id, start, space.queries[thread, : stop - start], space.rows[thread]
        )
        pack(step.answers.table, step.answers.ids[start:stop], space.answers[thread])
        pack(step.negatives.table, step.negatives.ids[piece * m :][:m], space.negatives[thread])

        weights, columns = step.weights[start:stop], step.query_columns[start:stop]
        corrections = step.corrections[piece * len(step.corrections) // pieces]
        loss, step.totals[piece, 1] = score_and_backpropagate(
            scoring, objective.loss, space, thread, m, weights, corrections, columns
        )

        for j in range(m):
            unpack_row(space.negative_grads[thread, j], step.negatives.grads[piece * m + j])
        for i in range(start, stop):
            unpack_row(space.answer_grads[thread, i - start], step.answers.grads[i])
            query_grad = space.query_grads[thread, i - start]
            if scoring.query_id == QueryId.GIVEN:
                unpack_row(query_grad, step.anchors.grads[i])
            else:
                _backpropagate_query(step, scoring.query_id, i, query_grad, space.rows[thread])
                loss += _regularise(step, objective, i)
        step.totals[piece, 0] = loss


@inline_kernel
def _build_queries(step: Step, query_id: int, start: int, packed: Floats, scratch: Floats) -> None:
    """Fill `packed` with the queries of the examples from `start` on."""
    anchors, relations, stop = step.anchors, step.relations, start + len(packed)
    for i in range(start, stop):
        prefetch_row(anchors.table, anchors.ids[min(i + AHEAD, stop - 1)])
        query = anchors.table[anchors.ids[i]]
        if query_id != QueryId.GIVEN:
            anchor, query = _drop_out(query, step.dropout, i, scratch[0]), scratch[1]
            queries.build(query_id, step.sign, anchor, relations.table[relations.ids[i]], query)
        pack_row(query, packed[i - start])


@inline_kernel
def _backpropagate_query(
    step: Step, query_id: int, i: int, packed_grad: Floats, scratch: Floats
) -> None:
    """Carry the gradient for example i's query back to its known entity and its relation."""
    anchors, relations, query_grad = step.anchors, step.relations, scratch[1]
    unpack_row(packed_grad, query_grad)
    anchor = _drop_out(anchors.table[anchors.ids[i]], step.dropout, i, scratch[0])
    relation, anchor_grad = relations.table[relations.ids[i]], anchors.grads[i]
    queries.backpropagate(
        query_id, step.sign, anchor, relation, query_grad, anchor_grad, relations.grads[i]
    )
    _drop_out(anchor_grad, step.dropout, i, anchor_grad)


@inline_kernel
def _regularise(step: Step, objective: Objective, i: int) -> float:
    """Return the penalty on example i's three embeddings, and add to their gradients."""
    total = 0.0
    for penalty, rows in (
        (objective.entity_penalty, step.anchors),
        (objective.entity_penalty, step.answers),
        (objective.relation_penalty, step.relations),
    ):
        if penalty.strength:
            total += float(
                penalise(penalty, rows.table[rows.ids[i]], step.weights[i], rows.grads[i])
            )
    return total


@inline_kernel
def _drop_out(row: Floats, masks: Floats, i: int, out: Floats) -> Floats:
    """Return `row` times example i's mask, in `out`, or `row` itself if there are no masks."""
    if not len(masks):
        return row
    for d in range(len(row)):
        out[d] = row[d] * masks[i, d]
    return out
