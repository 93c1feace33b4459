"""Learn embeddings for new entities, while every other weight stays as it is."""

import numpy as np
import torch
from torch import Tensor

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Triples, blocks_of
from embedlab.kge.engines.base import Gradients
from embedlab.kge.models.weights import Weights
from embedlab.kge.prediction.scoring import BLOCK_SCORES, split_into_blocks
from embedlab.kge.settings import ExtendSettings, ResolvedSettings, TrainSettings
from embedlab.kge.text.vectors import TextVectors
from embedlab.kge.trained import TrainedModel
from embedlab.kge.training.batches import Batch
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import Trainer
from embedlab.numeric.memmap import scratch_array
from embedlab.numeric.precision import float32_by_default
from embedlab.numeric.tensors import copy_into
from embedlab.plugins import is_plugin
from embedlab.reporter import Reporter

_KEPT_SETTINGS = (
    *("model", "dim", "margin", "reciprocal"),
    *("loss", "temperature", "negatives", "regulariser", "regularisation", "dropout"),
)
"""These define the model's loss. The other settings of its training do not suit a short one.

`answer_weighting` is left out, since a sample of the old facts does not show the entities' degrees.
So is `relation_prediction`, whose candidates are the relations, which stay as they are.
"""
_RATE_FACTOR = 0.3
"""The default learning rate is lowered by this factor, since the other rows are already trained."""
_MIN_REPLAYED = 1000
_TEXT_NEIGHBOURS, _TEXT_TEMPERATURE = 10, 0.05


class _NewRowTrainer(Trainer):
    """Takes the steps of training, and updates only the entities from the id `first_new` on."""

    def __init__(
        self, weights: Weights, sampler: Sampler, settings: ResolvedSettings, first_new: int
    ) -> None:
        super().__init__(weights, sampler, settings)
        self._first_new = first_new

    def update(self, batch: Batch, gradients: Gradients) -> None:
        ids, rows = [], []
        for used, gradient in zip(batch.entity_ids, gradients.entities, strict=True):
            is_new = used >= self._first_new
            ids.append(used[is_new])
            rows.append(gradient[torch.from_numpy(is_new)])
        self.entities.update([np.concatenate(ids)], [torch.cat(rows)], self.settings.learning_rate)


@float32_by_default()
def extended_weights(
    model: TrainedModel,
    labels: Labels,
    facts: Triples,
    fact_weights: Floats,
    texts: TextVectors | None,
    settings: ExtendSettings,
    reporter: Reporter,
) -> Weights:
    """Return the model's weights with a row for each further entity of `labels`.

    A new entity starts from the old ones with the most similar `texts`, if it has a text. It is
    then trained on those of `facts` that it is in, by the model's own loss, in which they have
    the weights `fact_weights`.
    """
    old, first_new = model.weights, len(model.labels.entities)
    shape = len(labels.entities), old.model.dim
    table = torch.from_numpy(scratch_array(shape, np.float32, None))
    copy_into(table[:first_new], old.entities)
    generator = torch.Generator().manual_seed(settings.seed)
    table[first_new:] = old.model.initial_entities(len(table) - first_new, generator)
    if texts:
        described = first_new + np.flatnonzero(texts.has_text[first_new:])
        table[described] = _from_similar_texts(old.entities, texts, described)
    weights = old.with_tensors(table, old.relations, old.scale)

    used = (facts[:, ::2] >= first_new).any(axis=1)
    if used.any():
        graph = _training_graph(model, labels, facts[used], fact_weights[used], settings.seed)
        recipe = _recipe(model, graph, settings)
        sampler = Sampler(graph, recipe, by_relation=old.model.by_relation)
        trainer = _NewRowTrainer(weights, sampler, recipe, first_new)
        for epoch in range(1, recipe.epochs + 1):
            for _ in trainer.train(epoch, range(sampler.batch_groups)):
                pass
            reporter.progress("training the new entities", epoch, recipe.epochs)
    return weights


def _from_similar_texts(embeddings: Tensor, texts: TextVectors, entities: Ids) -> Tensor:
    """Return a weighted mean [entities, dim] of the `embeddings` with the most similar texts."""
    vectors = torch.from_numpy(texts.matrix)
    known, lacks_text = vectors[: len(embeddings)], ~texts.has_text[: len(embeddings)]
    count = min(_TEXT_NEIGHBOURS, len(known))
    means = [embeddings[:0]]
    for part in split_into_blocks(entities, max(BLOCK_SCORES // len(known), 1)):
        cosines = (vectors[part] @ known.T).masked_fill_(torch.from_numpy(lacks_text), -torch.inf)
        nearest = cosines.topk(count)
        shares = (nearest.values / _TEXT_TEMPERATURE).softmax(dim=1)
        means.append((shares[..., None] * embeddings[nearest.indices]).sum(dim=1))
    return torch.cat(means)


def _training_graph(
    model: TrainedModel, labels: Labels, facts: Triples, fact_weights: Floats, seed: int
) -> Graph:
    """Return the new `facts`, and a weighted sample that stands for all that the model has learnt.

    In the old facts, the new entities are only ever negatives. Without them, nothing would keep a
    new entity from becoming the best answer to every query that resembles one of its own. Such
    queries are most common around its neighbours, so their facts get a sample of their own.
    """
    generator, size = np.random.default_rng(seed), max(len(facts) // 2, _MIN_REPLAYED)
    is_neighbour = np.zeros(len(labels.entities), bool)
    is_neighbour[facts[:, ::2]] = True
    is_near = [is_neighbour[block[:, ::2]].any(axis=1) for block in blocks_of(model.learnt)]
    parts, weights = [facts], [fact_weights]
    for masks in (is_near, [~mask for mask in is_near]):
        share = size / max(sum(map(np.count_nonzero, masks)), size)
        for block, mask in zip(blocks_of(model.learnt), masks, strict=True):
            parts.append(block[mask & (generator.random(len(block)) < share)])
            weights.append(np.full(len(parts[-1]), 1 / share, np.float32))
    train = np.concatenate(parts)
    return Graph(labels, train, train[:0], train[:0], np.concatenate(weights))


def _recipe(model: TrainedModel, graph: Graph, settings: ExtendSettings) -> ResolvedSettings:
    """Return the settings for training the new rows."""
    values = {key: model.settings[key] for key in _KEPT_SETTINGS if key in model.settings}
    if is_plugin(values["model"]):
        # The name in a model's files is never imported. The user has named the class to trust.
        trusted = type(model.weights.model)
        values["model"] = f"{trusted.__module__}:{trusted.__name__}"
    given = TrainSettings(**values, epochs=settings.epochs, seed=settings.seed)
    recipe = resolve_settings(given, graph)
    return recipe.model_copy(update={"learning_rate": _RATE_FACTOR * recipe.learning_rate})
