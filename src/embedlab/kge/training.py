"""Training a graph model."""

import logging
from collections.abc import Generator, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from embedlab.core.devices import find_device
from embedlab.core.errors import EmbedlabError
from embedlab.core.fitting import Schedule, Work, fit
from embedlab.core.reporter import SILENT, Metrics, Reporter
from embedlab.kge.batches import Sampler
from embedlab.kge.engines import engine_for
from embedlab.kge.graph import Graph, Triples, ids_among, is_among
from embedlab.kge.hogwild import Crew, hogwild
from embedlab.kge.models import build
from embedlab.kge.ranking import Ranker
from embedlab.kge.recipes import Recipe, recipe_for
from embedlab.kge.scoring import Scorer
from embedlab.kge.settings import TrainSettings
from embedlab.kge.stepping import Stepper
from embedlab.kge.trained import SHAPE_SETTINGS, TrainedModel
from embedlab.kge.weights import Weights

log = logging.getLogger(__name__)


def train(
    graph: Graph,
    settings: TrainSettings | None = None,
    *,
    init_from: TrainedModel | None = None,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
) -> TrainedModel:
    """Train until the validation MRR stops rising, and return the best weights.

    Labels that `init_from` knows start from its vectors. With `checkpoints`, a folder for this
    training alone, a training that was stopped carries on.
    """
    settings = resolve(settings or TrainSettings(), graph, init_from)
    recipe = recipe_for(settings, graph)
    model = build(settings.model, recipe.dim, norm=recipe.norm, margin=recipe.margin)
    sizes = len(graph.labels.entities), len(graph.labels.relations)
    weights = Weights.initial(model, *sizes, reciprocal=recipe.reciprocal, seed=settings.seed)
    learnt, valid = graph.train, graph.valid
    if init_from is not None:
        _inherit(weights, graph, init_from)
        earlier = graph.labels.translated(init_from.facts[init_from.learnt], init_from.labels)
        learnt, valid = np.concatenate([learnt, earlier]), valid[~is_among(valid, earlier)]
    weights = weights.to(find_device(settings.device))
    sampler = Sampler(graph, recipe, by_relation=model.by_relation, seed=settings.seed)
    schedule = Schedule(
        epochs=recipe.epochs,
        patience=settings.patience,
        validate_every=recipe.validate_every,
        max_seconds=settings.max_seconds,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    with ExitStack() as stack:
        steps: Stepper | Crew
        if settings.workers == 1:
            steps = Stepper(weights, sampler, recipe, settings.engine)
        else:
            steps = stack.enter_context(
                hogwild(settings.workers, weights, sampler, recipe, settings.engine)
            )
        del weights
        trainee = _Trainee(steps, sampler, Ranker(graph.facts), valid, recipe, settings)
        metrics = fit(trainee, schedule, reporter, checkpoints)
    portable = settings.model_dump(mode="json", include=set(TrainSettings.model_fields))
    facts = graph.facts
    return TrainedModel(
        trainee.result, graph.labels, facts, is_among(facts, learnt), portable, metrics
    )


def resolve(settings: TrainSettings, graph: Graph, init_from: TrainedModel | None) -> TrainSettings:
    """`settings` with its blanks filled: from the earlier model's shape, then from the recipe."""
    if init_from is not None:
        earlier = {key: init_from.settings[key] for key in SHAPE_SETTINGS}
        for key, value in earlier.items():
            given = getattr(settings, key)
            if key in settings.model_fields_set and given not in (None, value):
                message = f"`init_from` is a model with `{key}: {value}`, so it cannot be {given}."
                raise EmbedlabError(message)
        settings = settings.model_copy(update=earlier)
    return settings.model_copy(update=asdict(recipe_for(settings, graph)))


def _inherit(weights: Weights, graph: Graph, earlier: TrainedModel) -> None:
    entities = ids_among(graph.labels.entities, earlier.labels.entity_ids)
    relations = ids_among(graph.labels.relations, earlier.labels.relation_ids)
    if not (kept := int((entities >= 0).sum())):
        raise EmbedlabError("the model of `init_from` knows none of this graph's entities.")
    log.info(f"{kept:,} of {len(entities):,} entities start from the earlier model.")
    if weights.reciprocal:
        reverse = np.where(relations >= 0, relations + len(earlier.labels.relations), -1)
        relations = np.concatenate([relations, reverse])
    for name, sources in (("entities", entities), ("relations", relations), ("scale", np.zeros(1))):
        rows = torch.from_numpy(sources).long()
        weights.tensors()[name][rows >= 0] = earlier.weights.tensors()[name].cpu()[rows[rows >= 0]]


class _Trainee:
    unit = "triples"

    def __init__(
        self,
        steps: Stepper | Crew,
        sampler: Sampler,
        ranker: Ranker,
        valid: Triples,
        recipe: Recipe,
        settings: TrainSettings,
    ) -> None:
        self._steps, self._averaging = steps, recipe.averaging
        self.examples_per_epoch = sampler.examples
        live = steps.weights
        self.result = live.to(live.entities.device, copy=bool(recipe.averaging))
        self._scorer = Scorer(engine_for(self.result, settings.engine))
        self._ranker = ranker
        # The same sample whatever the seed, so that the curves of two runs can be compared.
        self._sample = np.random.default_rng(0).permutation(valid)[: settings.validation_triples]

    def train_epoch(self, epoch: int) -> Generator[Work, None, None]:
        try:
            yield from self._steps.train_epoch(epoch)
        finally:
            if self._averaging:
                for name, live in self._steps.weights.tensors().items():
                    self.result.tensors()[name].lerp_(live, 1 / (1 + self._averaging * (epoch - 1)))

    def validate(self) -> tuple[float | None, Metrics]:
        if not len(self._sample):
            return None, {}
        mrr = self._ranker.rank(self._scorer, self._sample).metrics()["mrr"]
        return mrr, {"valid_sample/mrr": mrr}

    def weights(self) -> Mapping[str, Tensor]:
        return self.result.tensors()

    def state(self) -> Mapping[str, Tensor]:
        sums = {f"{name}_sums": tensor for name, tensor in self._steps.state.items()}
        return sums | (self._steps.weights.tensors() if self._averaging else {})
