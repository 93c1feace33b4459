"""The training loop for a whole group of batches, with no return to Python between its steps."""

from typing import NamedTuple

import numpy as np

from embedlab.jit.compiler import Floats, Ids, inner_kernel, kernel
from embedlab.kge.engines.kernels.scores import Scoring, Space
from embedlab.kge.engines.kernels.training import Rows, Step, process_step
from embedlab.kge.models.losses import Objective
from embedlab.kge.training.batches import BatchGroup
from embedlab.training.adagrad_kernels import Table, adagrad


class RelationTask(NamedTuple):
    """Relation prediction for a group: a second softmax, in which the relations are the answers."""

    objective: Objective
    weights: Floats
    """The weight of each example [examples], or none if relations are not predicted."""
    query_columns: Ids
    """-1 and each example's relation, [examples, 2]."""
    candidates: Ids
    """The ids of all relations, repeated for as many pieces as a batch may have."""
    corrections: Floats
    """Zeros [1, relations], since nothing is sampled."""
    grads: Floats
    """Scratch space, with a row for each example of a step and for each of `candidates`."""


@kernel
def train(
    group: BatchGroup,
    entities: Table,
    relations: Table,
    scoring: Scoring,
    objective: Objective,
    relation_task: RelationTask,
    space: Space,
    pieces_of_batches: Ids,
    grads: Floats,
) -> float:
    """Take a step on each batch, and return the summed loss. This is `Trainer.step`, compiled.

    `pieces_of_batches` [batches] says how finely to cut each batch. `grads` is scratch space, with
    a row for every id of a step.
    """
    loss, size = 0.0, group.anchors.shape[1]
    for batch, pieces in enumerate(pieces_of_batches):
        start, stop = group.chunk_starts[batch] * size, group.chunk_starts[batch + 1] * size
        first, last = group.negative_starts[batch], group.negative_starts[batch + 1]
        n, m = stop - start, group.negatives.shape[1]

        # The entities are listed as anchors, answers and negatives, and so are their gradients.
        # Relation prediction lists the anchors and the answers once more, from `second_start`.
        second_start = 2 * n + pieces * m
        ids = np.empty(second_start + 2 * n, np.int64)
        _copy(group.anchors.reshape(-1)[start:stop], ids)
        _copy(group.answers.reshape(-1)[start:stop], ids[n:])
        for piece in range(pieces):
            _copy(
                group.negatives[first + piece * (last - first) // pieces], ids[2 * n + piece * m :]
            )
        relation_grads, entity_grads = grads[:n], grads[n : n + len(ids)]
        step = Step(
            1.0 if group.asks_tails[batch] else -1.0,
            Rows(entities.weights, ids[:n], entity_grads[:n]),
            Rows(relations.weights, group.relations.reshape(-1)[start:stop], relation_grads),
            Rows(entities.weights, ids[n : 2 * n], entity_grads[n : 2 * n]),
            Rows(entities.weights, ids[2 * n : second_start], entity_grads[2 * n : second_start]),
            group.weights.reshape(-1)[start:stop],
            group.corrections[first:last],
            group.query_columns.reshape(-1, 2)[start:stop],
            group.masks[group.mask_starts[batch] :],
            np.empty((pieces, 2), np.float64),
        )
        loss += process_step(step, scoring, objective, space)

        used, relation_ids = second_start, step.relations.ids
        as_answers = as_negatives = grads[:0]
        if len(relation_task.weights):
            second = _relation_step(step, relation_task, start, entity_grads[second_start:])
            loss += process_step(second, scoring, relation_task.objective, space)
            _copy(ids[: 2 * n], ids[second_start:])
            used, as_answers, as_negatives = len(ids), second.answers.grads, second.negatives.grads
            relation_ids = np.empty(2 * n + len(as_negatives), np.int64)
            _copy(step.relations.ids, relation_ids)
            _copy(second.answers.ids, relation_ids[n:])
            _copy(second.negatives.ids, relation_ids[2 * n :])

        others = entity_grads[2 * n : used]
        adagrad(entities, ids[:used], (step.anchors.grads, step.answers.grads, others))
        adagrad(relations, relation_ids, (relation_grads, as_answers, as_negatives))
    return loss


@kernel
def _relation_step(step: Step, task: RelationTask, start: int, entity_grads: Floats) -> Step:
    """Return `step` with other roles: its query is t·conj(h), and its candidates are relations.

    `entity_grads` [2n, dim] takes the gradients of the anchors, and then those of the answers.
    """
    n, table = len(step.weights), step.relations.table
    candidates = task.candidates[: len(step.totals) * len(table)]
    heads = Rows(step.anchors.table, step.anchors.ids, entity_grads[:n])
    tails = Rows(step.answers.table, step.answers.ids, entity_grads[n:])
    if step.sign < 0:
        heads, tails = tails, heads
    return Step(
        sign=-1.0,
        anchors=tails,
        relations=heads,
        answers=Rows(table, step.relations.ids, task.grads[:n]),
        negatives=Rows(table, candidates, task.grads[n : n + len(candidates)]),
        weights=task.weights[start : start + n],
        corrections=task.corrections,
        query_columns=task.query_columns[start : start + n],
        dropout=step.dropout[:0],
        totals=step.totals,
    )


@inner_kernel
def _copy(ids: Ids, out: Ids) -> None:
    """Copy `ids` to the start of `out`. A slice assignment would take a second to compile."""
    for i in range(len(ids)):
        out[i] = ids[i]
