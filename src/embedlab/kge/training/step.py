"""One training step: sample, look up, score, loss, update."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from embedlab.jit.compiler import Floats
from embedlab.kge.engines import engine_for
from embedlab.kge.engines.base import Gradients
from embedlab.kge.engines.compiled import CompiledEngine
from embedlab.kge.models.losses import Loss, LossKind, Objective, Penalty
from embedlab.kge.models.weights import Weights
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.batches import Batch, BatchGroup
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.triple_terms import add_terms, dura_weight
from embedlab.numeric.tensors import scratch_like
from embedlab.training.embedding_table import EmbeddingTable
from embedlab.training.loop import Work

SCALE_IDS = np.zeros(1, np.int64)
"""The id of the only row in the table of the learnt scale."""


class Trainer:
    """Trains `weights` in place, with Adagrad.

    `rate_factors` gives per-row multipliers of the learning rate, for a warm start. `state` gives
    Adagrad's accumulators, which start at zero by default. Both are keyed by the tensor's name.
    """

    def __init__(
        self,
        weights: Weights,
        sampler: Sampler,
        settings: ResolvedSettings,
        rate_factors: Mapping[str, Floats] | None = None,
        state: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.weights, self.sampler, self.settings = weights, sampler, settings
        self.engine = engine_for(weights, settings.engine)
        self.objective = _objective(weights, settings)
        self.state = state or initial_state(weights, settings)
        self.entities = self._table("entities", rate_factors or {})
        self.relations = self._table("relations", rate_factors or {})
        self.scale = self._table("scale", {})
        self.learns_scale = weights.model.comparator.initial_scale is not None

    def train(self, epoch: int, batch_groups: Iterable[int]) -> Generator[Work, None, None]:
        """Train on these groups of the epoch's batches, and yield the loss after each group."""
        for batch_group in batch_groups:
            # 1. Sample positive triples, and negatives for them.
            yield self.train_group(self.sampler.draw(epoch, batch_group))

    def train_group(self, group: BatchGroup) -> Work:
        """Take a step on each batch of `group`."""
        loss, examples = 0.0, 0
        for batch, table in self.with_entities(list(group.batches())):
            loss, examples = loss + self.step(batch, table), examples + batch.examples
        return Work(loss, examples)

    def step(self, batch: Batch, entity_table: Tensor) -> float:
        """Train on one batch, whose entity ids index `entity_table`, and return its summed loss."""
        # 2. Look up the embeddings, score the examples, and backpropagate their loss. This is one
        # call because the compiled engine fuses it. `engines/reference.py` spells it out.
        gradients = self.engine.gradients(batch, entity_table, self.objective)
        batch, gradients = add_terms(self.engine, self.settings, batch, entity_table, gradients)

        # 3. Update only the rows that the batch used.
        self.update(batch, gradients)
        return gradients.loss

    def update(self, batch: Batch, gradients: Gradients) -> None:
        """Take an Adagrad step on the batch's entities and relations, and on a learnt scale."""
        relation_rate = self.settings.relation_learning_rate
        self.relations.update([batch.relations], [gradients.relations], relation_rate)
        self.entities.update(batch.entity_ids, gradients.entities, self.settings.learning_rate)
        if self.learns_scale:
            scale_gradient = self.weights.scale.new_full((1, 1), gradients.scale)
            self.scale.update([SCALE_IDS], [scale_gradient], relation_rate)

    def with_entities(self, batches: Sequence[Batch]) -> Iterable[tuple[Batch, Tensor]]:
        """Pair each batch with the table that its entity ids index: here, the whole table."""
        return [(batch, self.weights.entities) for batch in batches]

    def load_kernels(self) -> None:
        """Take a step whose examples have zero weight, so that compiling is not timed later."""
        group = self.sampler.draw(epoch=1, batch_group=0)
        weights = np.zeros_like(group.weights)
        self.train_group(group._replace(chunk_starts=group.chunk_starts[:2], weights=weights))

    def _table(self, name: str, rate_factors: Mapping[str, Floats]) -> EmbeddingTable:
        # A table in host memory is updated by the kernel, even if a GPU computes the gradients.
        compiled = self.engine.name == "compiled" or self.engine.device.type != "cpu"
        tensor = self.weights.tensors()[name]
        table = EmbeddingTable(tensor, state=self.state[name], compiled=compiled)
        if name in rate_factors:
            table.rate_factors = torch.from_numpy(rate_factors[name]).to(tensor.device)
        return table


class GroupTrainer(Trainer):
    """Hands whole groups of batches to the compiled engine, if it can take every part of a step."""

    def train_group(self, group: BatchGroup) -> Work:
        engine, settings = self.engine, self.settings
        needs_autograd = dura_weight(settings) > 0
        if needs_autograd or not isinstance(engine, CompiledEngine) or not engine.builds_queries:
            return super().train_group(group)
        entities = self.entities.for_kernel(settings.learning_rate)
        relations = self.relations.for_kernel(settings.relation_learning_rate)
        relation_prediction = settings.relation_prediction or 0.0
        loss = engine.train_group(group, entities, relations, self.objective, relation_prediction)
        return Work(loss, int(np.count_nonzero(group.weights)))


def initial_state(
    weights: Weights, settings: ResolvedSettings, file_in: Path | None = None
) -> dict[str, Tensor]:
    """Return Adagrad's zeroed accumulators for each tensor.

    If the entity table is a file in the folder `file_in`, accumulators of its size go there too.
    """
    state = {}
    for name, tensor in weights.tensors().items():
        shape = state_shape(tensor, settings)
        if file_in and name == "entities" and shape == tensor.shape:
            state[name] = scratch_like(tensor, file_in, random_access=True)
        else:
            state[name] = tensor.new_zeros(shape)
    return state


def state_shape(table: Tensor, settings: ResolvedSettings) -> torch.Size:
    """Return the shape of Adagrad's accumulators for `table` [rows, dim]: the same, or [rows]."""
    return table.shape if settings.optimiser == "adagrad" else table.shape[:1]


def _objective(weights: Weights, settings: ResolvedSettings) -> Objective:
    model, regulariser, strength = weights.model, settings.regulariser, settings.regularisation
    relation_strength = strength
    if regulariser == "dura":  # Its terms for relations are in `triple_terms.py`.
        regulariser, relation_strength = "l2", 0.0
    return Objective(
        Loss(LossKind[settings.loss.upper()].value, settings.margin, settings.temperature),
        Penalty.from_settings(regulariser, strength, model.entity_numbers),
        Penalty.from_settings(regulariser, relation_strength, model.relation_numbers),
    )
