"""The training step on several ranks, which shard the entities and replicate the relations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from embedlab.jit.compiler import Floats
from embedlab.kge.engines.base import Gradients
from embedlab.kge.models.weights import Weights
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.batches import Batch
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import SCALE_IDS, Trainer
from embedlab.training.distributed.group import Group
from embedlab.training.distributed.sharded_tables import ReplicatedTable, ShardedTable


class DistributedTrainer(Trainer):
    """Fetches entities from the other ranks before each step, and sends gradients back after it.

    Every rank draws the same batches and takes a share of each. The gradients are summed, so a step
    is the one that a single process would take, whatever the number of ranks.
    """

    def __init__(
        self,
        weights: Weights,
        sampler: Sampler,
        settings: ResolvedSettings,
        rate_factors: Mapping[str, Floats],
        state: Mapping[str, Tensor],
    ) -> None:
        super().__init__(weights, sampler, settings, rate_factors, state)
        self._all_entities = ShardedTable(self.entities, weights.group)
        self._all_relations = ReplicatedTable(self.relations, weights.group)
        self._all_scales = ReplicatedTable(self.scale, weights.group)

    def with_entities(self, batches: Sequence[Batch]) -> Iterator[tuple[Batch, Tensor]]:
        """Fetch the entities of this rank's share of each batch, and renumber it to index them."""
        batches = [_share(batch, self.weights.group) for batch in batches]
        lookups = self._all_entities.lookups([batch.entity_ids for batch in batches])
        for batch, (table, (anchors, answers, negatives)) in zip(batches, lookups, strict=True):
            yield replace(batch, anchors=anchors, answers=answers, negatives=negatives), table

    def update(self, batch: Batch, gradients: Gradients) -> None:
        """Exchange gradients with the other ranks, and apply those for this rank's rows."""
        # Both transfers start before either is awaited, so that they overlap.
        self._all_relations.send_gradients(batch.relations, gradients.relations)
        self._all_entities.send_gradients(batch.entity_ids, gradients.entities)
        self._all_relations.apply_gradients(self.settings.relation_learning_rate)
        self._all_entities.apply_gradients(self.settings.learning_rate)
        if self.learns_scale:
            scale_gradient = self.weights.scale.new_full((1, 1), gradients.scale)
            self._all_scales.send_gradients(SCALE_IDS, scale_gradient)
            self._all_scales.apply_gradients(self.settings.relation_learning_rate)


def _share(batch: Batch, group: Group) -> Batch:
    """Return this rank's examples of `batch`: whole chunks, if there are enough of them."""
    axis = 0 if len(batch.anchors) >= group.size else 1
    length = batch.anchors.shape[axis]
    own = np.arange(group.rank, length, group.size)
    weight = np.float32(len(own) > 0)
    if not len(own):  # Every rank must take every step, so it takes a weightless example.
        own = np.zeros(1, np.int64)

    def part_of(array: Any) -> Any:
        """Take this rank's part of `array`, unless all the examples share it along the axis."""
        return array if array is None or array.shape[axis] < length else array.take(own, axis)

    return replace(
        batch,
        anchors=part_of(batch.anchors),
        relations=part_of(batch.relations),
        answers=part_of(batch.answers),
        weights=part_of(batch.weights) * weight,
        negatives=batch.negatives if axis else part_of(batch.negatives),
        corrections=batch.corrections if axis else part_of(batch.corrections),
        query_columns=part_of(batch.query_columns),
        dropout=part_of(batch.dropout),
    )
