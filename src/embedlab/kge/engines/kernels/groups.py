"""The training loop for a whole group of batches, with no return to Python between its steps."""

import numpy as np

from embedlab.jit.compiler import Floats, Ids, inner_kernel, kernel
from embedlab.jit.threads import in_parallel
from embedlab.kge.engines.kernels.scores import Scoring, Space
from embedlab.kge.engines.kernels.training import Rows, Step, process_pieces
from embedlab.kge.models.losses import Objective
from embedlab.kge.training.batches import BatchGroup
from embedlab.training.adagrad_kernels import Table, adagrad


@kernel
def train(
    group: BatchGroup,
    entities: Table,
    relations: Table,
    scoring: Scoring,
    objective: Objective,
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
        ids = np.empty(2 * n + pieces * m, np.int64)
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
            Rows(entities.weights, ids[2 * n :], entity_grads[2 * n :]),
            group.weights.reshape(-1)[start:stop],
            group.corrections[first:last],
            group.query_columns.reshape(-1, 2)[start:stop],
            group.masks[group.mask_starts[batch] :],
            np.empty((pieces, 2), np.float64),
        )

        in_parallel(process_pieces, len(space.rows), (step, scoring, objective, space))
        adagrad(entities, ids, (step.anchors.grads, step.answers.grads, step.negatives.grads))
        # With as many matrices as above, the kernel is compiled only once.
        adagrad(relations, step.relations.ids, (relation_grads, grads[:0], grads[:0]))
        for piece in range(pieces):
            loss += step.totals[piece, 0]
    return loss


@inner_kernel
def _copy(ids: Ids, out: Ids) -> None:
    """Copy `ids` to the start of `out`. A slice assignment would take a second to compile."""
    for i in range(len(ids)):
        out[i] = ids[i]
