"""The compiled engine, which is the default on a CPU."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from embedlab.jit.compiler import Floats, Ids, match_threads
from embedlab.kge.engines.base import Engine, Gradients, Queries
from embedlab.kge.engines.kernels import groups, losses, ranking, training
from embedlab.kge.engines.kernels.complex_numbers import FusedProduct
from embedlab.kge.engines.kernels.queries import QueryId
from embedlab.kge.engines.kernels.scores import Scoring, Space
from embedlab.kge.engines.kernels.training import Rows, Step
from embedlab.kge.models.base import Side, overrides
from embedlab.kge.models.comparators import Comparator
from embedlab.kge.models.complex_numbers import compiled_product
from embedlab.kge.models.losses import Loss, LossKind, Objective, Penalty
from embedlab.kge.models.weights import Weights
from embedlab.kge.models.zoo.complex import ComplEx
from embedlab.kge.models.zoo.distmult import DistMult
from embedlab.kge.models.zoo.transe import TransE
from embedlab.kge.training.batches import Batch, BatchGroup
from embedlab.numeric.tensors import as_matrix
from embedlab.training.adagrad_kernels import Table

_QUERY_IDS = {DistMult: QueryId.PRODUCT, ComplEx: QueryId.COMPLEX_PRODUCT, TransE: QueryId.SUM}
"""The models whose queries the kernel makes itself. A subclass may differ, so it is not one."""


class _Lookup(NamedTuple):
    """Where the kernel finds some embeddings: a table, and ids [chunks, n] into it."""

    table: Floats
    ids: Ids

    @classmethod
    def of_rows(cls, rows: Tensor) -> "_Lookup":
        """Present `rows` [chunks, n, width] as a table."""
        table = as_matrix(rows)
        return cls(table, np.arange(len(table)).reshape(rows.shape[:-1]))


class CompiledEngine(Engine):
    """Runs the comparator and the loss in Numba, and the simplest models' queries too.

    Any other model makes its queries with its own code, in PyTorch.
    """

    name = "compiled"

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        comparator = self.model.comparator
        self._kernel_id = int(comparator.kernel_id or 0)
        self._query_id = _QUERY_IDS.get(type(self.model), QueryId.GIVEN)
        self.builds_queries = self._query_id != QueryId.GIVEN
        """Whether the kernel has the model's `query`, so that a step needs no autograd."""
        self._threads = match_threads()
        # If the model does not transform candidates, the kernel reads them from the table itself.
        self._reads_table_directly = not self.model.projects and not overrides(
            comparator, Comparator.features
        )
        self._buffers: dict[str, Floats] = {}
        self._spaces: dict[type, tuple[tuple[int, ...], Any]] = {}

    def train_group(
        self,
        group: BatchGroup,
        entities: Table,
        relations: Table,
        objective: Objective,
        relation_prediction: float,
    ) -> float:
        """Take a step on each batch of `group` in one kernel, and return the summed loss.

        This is only for an engine that `builds_queries`.
        """
        chunks = np.diff(group.chunk_starts)
        size, m = group.anchors.shape[1], group.negatives.shape[1]
        splits, width = self._splits(chunks * size, chunks), self.model.dim
        pieces, n = chunks * splits, max(chunks) * size
        task = self._relation_task(group, relation_prediction, n, max(pieces))
        candidates = max(m, task.corrections.size)
        space = self._space(Space, math.ceil(size / min(splits)), candidates, width=width)
        # An example has a relation and two entities, which relation prediction uses again.
        grads = self._buffer("grads", 5 * n + max(pieces) * m, width)
        return groups.train(
            group, entities, relations, self._scoring(), objective, task, space, pieces, grads
        )

    def gradients(self, batch: Batch, entity_table: Tensor, objective: Objective) -> Gradients:
        if not self.builds_queries:
            return super().gradients(batch, entity_table, objective)
        entities = (_Lookup(entity_table.numpy(), ids) for ids in batch.entity_ids)
        return self._run_kernel(batch, objective, *entities)

    def look_up(self, name: str, table: Tensor, ids: Ids) -> Tensor:
        rows = self._buffer(name, ids.size, table.shape[1])
        training.gather(table.numpy(), ids.ravel(), rows)
        return torch.from_numpy(rows.reshape(*ids.shape, -1)).requires_grad_()

    def build_queries(self, batch: Batch, anchors: Tensor, relations: Tensor) -> Queries:
        token = compiled_product.set(FusedProduct.apply)
        try:
            return super().build_queries(batch, anchors, relations)
        finally:
            compiled_product.reset(token)

    def loss_and_gradients(
        self, batch: Batch, queries: Queries, entity_table: Tensor, objective: Objective
    ) -> Gradients:
        # The kernel gives the gradients for its own inputs. Autograd then carries them back
        # through the model's code to the embeddings.
        table, given = entity_table.numpy(), _Lookup.of_rows(queries.vectors)
        if self._reads_table_directly:
            candidates = _Lookup(table, batch.answers), _Lookup(table, batch.negatives)
            result = self._run_kernel(batch, objective, given, *candidates)
            answer_grads, negative_grads = result.answers, result.negatives
            anchor_grads, relation_grads = _backpropagate(
                [queries.vectors], [result.anchors], [queries.anchors, queries.relations]
            )
        else:
            answers = self.look_up("answers", entity_table, batch.answers)
            negatives = self.look_up("negatives", entity_table, batch.negatives)
            targets = [self.model.targets(rows, queries.relations) for rows in (answers, negatives)]
            result = self._run_kernel(batch, objective, given, *map(_Lookup.of_rows, targets))
            anchor_grads, relation_grads, answer_grads, negative_grads = _backpropagate(
                [queries.vectors, *targets],
                list(result.entities),
                [queries.anchors, queries.relations, answers, negatives],
            )

        entity, relation = objective.entity_penalty, objective.relation_penalty
        if (entity.strength or relation.strength) and relation_grads.is_set_to(anchor_grads):
            # For h + r, autograd returns one tensor as both gradients, and penalties add in place.
            relation_grads = relation_grads.clone()
        relation_table = self.weights.relations.numpy()
        loss = result.loss
        loss += _add_penalty(entity, table, batch.anchors, batch.weights, anchor_grads)
        loss += _add_penalty(entity, table, batch.answers, batch.weights, answer_grads)
        loss += _add_penalty(
            relation, relation_table, batch.relations, batch.weights, relation_grads
        )
        return Gradients(
            loss, anchor_grads, answer_grads, negative_grads, relation_grads, result.scale
        )

    def similarities(self, candidates: Tensor, queries: Tensor) -> Tensor:
        out = self._buffer("similarities", len(candidates), len(queries))
        space = self._space(ranking.Space, len(queries), width=queries.shape[1])
        ranking.similarities(self._kernel_id, as_matrix(candidates), as_matrix(queries), out, space)
        return torch.from_numpy(out)

    def count(self, scores: Tensor, true_scores: Tensor) -> Tensor:
        counts = np.zeros((self._threads, 3, len(true_scores)), np.int32)
        ranking.count(scores.numpy(), true_scores.numpy(), counts)
        return torch.from_numpy(counts.sum(axis=0))

    def _run_kernel(
        self,
        batch: Batch,
        objective: Objective,
        anchors: _Lookup,
        answers: _Lookup,
        negatives: _Lookup,
    ) -> Gradients:
        """Compute scores, loss and gradients in one kernel.

        Unless it `builds_queries`, `anchors` holds the queries. The regulariser is then left out,
        and the result's `relations` are not filled in.
        """
        n, width = anchors.ids.size, anchors.table.shape[1]
        chunks, m = negatives.ids.shape
        splits = int(self._splits(n, chunks))
        example_grads = self._buffer("example_grads", 3, n, width)
        negative_grads = self._buffer("negative_grads", chunks * splits * m, width)
        columns, dropout = batch.query_columns, batch.dropout
        step = Step(
            1.0 if batch.side is Side.TAIL else -1.0,
            Rows(anchors.table, anchors.ids.ravel(), example_grads[0]),
            Rows(self.weights.relations.numpy(), batch.relations.ravel(), example_grads[1]),
            Rows(answers.table, answers.ids.ravel(), example_grads[2]),
            Rows(negatives.table, negatives.ids.repeat(splits, axis=0).ravel(), negative_grads),
            batch.weights.ravel(),
            np.empty((0, 0), np.float32) if batch.corrections is None else batch.corrections,
            np.empty((0, 2), np.int64) if columns is None else columns.reshape(n, 2),
            np.empty((0, 0), np.float32) if dropout is None else dropout.reshape(n, -1),
            totals=np.empty((chunks * splits, 2)),
        )
        space = self._space(Space, math.ceil(n / len(step.totals)), m, width=width)
        loss = training.loss_and_gradients(step, self._scoring(), objective, space)
        by_split = torch.from_numpy(negative_grads.reshape(chunks, splits, m, width))
        summed = by_split[:, 0]
        for split in range(1, splits):
            summed.add_(by_split[:, split])
        anchor_grads, relation_grads, answer_grads = (
            torch.from_numpy(grads) for grads in example_grads.reshape(3, *anchors.ids.shape, width)
        )
        scale_grad = float(step.totals[:, 1].sum())
        return Gradients(loss, anchor_grads, answer_grads, summed, relation_grads, scale_grad)

    def _relation_task(
        self, group: BatchGroup, weight: float, n: int, pieces: int
    ) -> groups.RelationTask:
        """Return relation prediction with this `weight`, for steps of `n` examples in `pieces`."""
        examples, relations = (
            (group.weights.size, len(self.weights.relations)) if weight else (0, 0)
        )
        true_ids, no_penalty = group.relations.ravel()[:examples], Penalty(0.0, 2, moduli=False)
        return groups.RelationTask(
            Objective(Loss(LossKind.SOFTMAX.value, 0.0, 0.0), no_penalty, no_penalty),
            group.weights.ravel()[:examples] * np.float32(weight),
            np.column_stack([np.full(examples, -1), true_ids]),
            np.tile(np.arange(relations), pieces),
            np.zeros((1, relations), np.float32),
            self._buffer("relation_grads", n + pieces * relations, self.model.dim),
        )

    def _scoring(self) -> Scoring:
        scale, offset = self.weights.scale.item(), float(self.model.offset)
        return Scoring(self._query_id.value, self._kernel_id, offset, scale)

    def _splits(self, examples: Ids | int, chunks: Ids | int) -> Ids:
        """Return into how many pieces to cut each chunk, so that every thread has work."""
        return np.minimum(-(-self._threads // chunks), examples // chunks)

    def _space(self, kind: Any, *counts: int, width: int) -> Any:
        """Return a kernel's working memory for at least these numbers of rows. It is reused."""
        room, space = self._spaces.get(kind, ((0,) * len(counts), None))
        if any(count > limit for count, limit in zip(counts, room, strict=True)):
            room = tuple(map(max, counts, room))
            space = kind.allocate(self._threads, *room, width)
            self._spaces[kind] = room, space
        return space

    def _buffer(self, name: str, *shape: int) -> Floats:
        """Return an uninitialised array whose memory is reused, and so stays in cache."""
        size = math.prod(shape)
        if name not in self._buffers or len(self._buffers[name]) < size:
            # PyTorch aligns it to cache lines.
            self._buffers[name] = torch.empty(size, dtype=torch.float32).numpy()
        return self._buffers[name][:size].reshape(shape)


def _backpropagate(
    outputs: list[Tensor], output_grads: list[Tensor], embeddings: list[Tensor]
) -> list[Tensor]:
    """Return the gradient for each of `embeddings`, given the gradient for each of `outputs`."""
    grads = torch.autograd.grad(outputs, embeddings, output_grads, materialize_grads=True)
    return [grad.contiguous() for grad in grads]


def _add_penalty(
    penalty: Penalty, table: Floats, ids: Ids, weights: Floats, gradients: Tensor
) -> float:
    """Return the regulariser's value for the rows `ids`, and add its gradient to `gradients`."""
    if not penalty.strength:
        return 0.0
    if ids.shape != weights.shape:  # one relation for each chunk
        weights = weights.sum(axis=1)
    return losses.add_penalty(penalty, table, ids.ravel(), weights.ravel(), as_matrix(gradients))
