"""Training a graph model."""

import tempfile
from collections.abc import Generator, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from embedlab.core.devices import find_device
from embedlab.core.errors import EmbedlabError
from embedlab.core.fitting import Schedule, Work, fit
from embedlab.core.group import ALONE, Group
from embedlab.core.reporter import SILENT, Metrics, Reporter
from embedlab.core.tensors import copy_into, pieces, spare_like
from embedlab.kge.batches import Sampler
from embedlab.kge.engines import engine_for
from embedlab.kge.footprint import place_table
from embedlab.kge.graph import Graph
from embedlab.kge.hogwild import Crew, hogwild
from embedlab.kge.inheriting import inherit, learnt_by
from embedlab.kge.models import MODELS, NORMED, build
from embedlab.kge.ranking import Ranker, draw_rivals, draw_triples
from embedlab.kge.recipes import Recipe, recipe_for
from embedlab.kge.scoring import Scorer
from embedlab.kge.settings import TrainSettings
from embedlab.kge.stepping import Stepper
from embedlab.kge.trained import SHAPE_SETTINGS, TrainedModel
from embedlab.kge.triples import Triples
from embedlab.kge.weights import Weights

_SHARDED = ("entities", "entities_sums")


def train(
    graph: Graph,
    settings: TrainSettings | None = None,
    *,
    init_from: TrainedModel | None = None,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
    group: Group = ALONE,
) -> TrainedModel:
    """Train until the validation MRR stops rising, and return the best weights.

    Labels that `init_from` knows start from its vectors. With `checkpoints`, a folder for this
    training alone, a training that was stopped carries on. Large tables' files lie there too.
    Every rank of a `group` makes the same call, and gets a model with its own shard of entities.
    """
    settings = resolve(settings or TrainSettings(), graph, init_from)
    recipe, device = recipe_for(settings, graph), find_device(settings.device)
    portable = settings.model_dump(mode="json", include=set(TrainSettings.model_fields))
    _check_company(graph, settings, device, group)
    model = build(settings.model, recipe.dim, norm=recipe.norm, margin=recipe.margin)
    folder = checkpoints or Path(tempfile.gettempdir())
    place = place_table(graph, model, recipe, settings, device, group, folder)
    sampler = Sampler(graph, recipe, by_relation=model.by_relation, seed=settings.seed, group=group)
    weights = Weights.initial(
        model,
        len(graph.labels.entities),
        len(graph.labels.relations),
        reciprocal=recipe.reciprocal,
        seed=settings.seed,
        group=group,
        file_in=folder if place == "file" else None,
    )
    learnt, held_out, valid = [graph.train], graph.held_out(), graph.valid
    if init_from is not None:
        inherit(weights, graph.labels, init_from)
        met = learnt_by(init_from, held_out, graph.labels)
        learnt, held_out = [*learnt, held_out[met]], held_out[~met]
        valid = valid[~learnt_by(init_from, valid, graph.labels)]
    weights = weights.to(device) if place == "device" else weights.computed_on(device)
    schedule = Schedule(
        epochs=recipe.epochs,
        patience=settings.patience,
        validate_every=recipe.validate_every,
        max_seconds=settings.max_seconds,
        checkpoint_seconds=settings.checkpoint_seconds,
        validate_start=init_from is not None,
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
        trainee = _Trainee(steps, sampler, graph, valid, recipe, settings, folder)
        metrics = fit(trainee, schedule, reporter, checkpoints, group=group, sharded=_SHARDED)
    if group.size > 1:
        sent, examples = group.total(*trainee.traffic)
        metrics["train/sent_bytes_per_triple"] = sent / examples
    result = trainee.result.to(torch.device("cpu"))
    return TrainedModel(result, graph.labels, learnt, held_out, portable, metrics)


def resolve(settings: TrainSettings, graph: Graph, init_from: TrainedModel | None) -> TrainSettings:
    """`settings` with its blanks filled: from the earlier model's shape, then from the recipe."""
    name = settings.model if init_from is None else init_from.settings["model"]
    normless = name in MODELS and name not in NORMED
    if normless and settings.norm is not None:
        raise EmbedlabError(f"{name} has no `norm`. Leave it out, or use {', '.join(NORMED)}.")
    if init_from is not None:
        earlier = {key: init_from.settings[key] for key in SHAPE_SETTINGS}
        for key, value in earlier.items():
            given = getattr(settings, key)
            if key in settings.model_fields_set and given not in (None, value):
                message = f"`init_from` is a model with `{key}: {value}`, so it cannot be {given}."
                raise EmbedlabError(message)
        settings = settings.model_copy(update=earlier)
    filled = asdict(recipe_for(settings, graph))
    return settings.model_copy(update=filled | ({"norm": None} if normless else {}))


def _check_company(
    graph: Graph, settings: TrainSettings, device: torch.device, group: Group
) -> None:
    if settings.workers > 1 and (device.type != "cpu" or group.size > 1):
        raise EmbedlabError(
            "`workers` share one table on the CPU. With a GPU or ranks, leave it 1."
        )
    if (entities := len(graph.labels.entities)) < group.size:
        raise EmbedlabError(f"{group.size} ranks cannot share {entities} entities. Use fewer.")
    if group.size > 1:
        sample = graph.train[:: 1 + len(graph.train) // 100].tolist()
        own = [settings.model_dump(), entities, len(graph.train), len(graph.valid), sample]
        if group.any(group.leaders(own) != own):
            raise EmbedlabError("the ranks differ in their graph or settings. Give all the same.")


class _Trainee:
    unit = "triples"

    def __init__(
        self,
        steps: Stepper | Crew,
        sampler: Sampler,
        graph: Graph,
        valid: Triples,
        recipe: Recipe,
        settings: TrainSettings,
        folder: Path,
    ) -> None:
        self._steps, self._averaging, self._engine = steps, recipe.averaging, settings.engine
        self.examples_per_epoch = sampler.examples
        self._stretches = sampler.stretches
        self._place = torch.tensor([0, 1])
        """The share of the epoch that is done, as a fraction. Ranks set a stretch's length."""
        self.result = live = steps.weights
        if recipe.averaging:
            copies = (copy_into(spare_like(t, folder), t) for t in live.tensors().values())
            self.result = live.with_tensors(*copies)
        self.traffic = np.zeros(2)
        """The bytes that this rank has sent in training steps, and the examples in those."""
        self._facts = [graph.train, graph.valid, graph.test]
        self._sample = draw_triples(valid, settings.validation_triples)
        entities = len(graph.labels.entities)
        self._rivals, sampling = draw_rivals(entities, None, settings.sample_candidates)
        self._metric = f"valid_sample{sampling}/mrr"

    def train_epoch(self, epoch: int) -> Generator[Work, None, None]:
        live = self._steps.weights
        before, stretches = live.group.sent_bytes, self._stretches
        first = int(stretches * self._place[0] // self._place[1])
        try:
            with closing(self._steps.train(epoch, range(first, stretches))) as works:
                for done, work in enumerate(works, start=first + 1):
                    self.traffic[1] += work.examples
                    self._place.copy_(torch.tensor([done, stretches]))
                    yield work._replace(resumable=done < stretches)
        finally:
            self._place[0] = 0
            self.traffic[0] += live.group.sent_bytes - before
            for name, tensor in live.tensors().items() if self._averaging else ():
                for mean, now in pieces(self.result.tensors()[name], tensor):
                    mean.lerp_(now.to(mean.device), 1 / (1 + self._averaging * (epoch - 1)))

    def validate(self) -> tuple[float | None, Metrics]:
        if not len(self._sample):
            return None, {}
        weights = self.result.computed_on(self._steps.weights.relations.device)
        ranker = Ranker(Scorer(engine_for(weights, self._engine)), self._facts, self._rivals)
        mrr = ranker.rank(self._sample).metrics()["mrr"]
        return mrr, {self._metric: mrr}

    def weights(self) -> Mapping[str, Tensor]:
        return self.result.tensors()

    def state(self) -> Mapping[str, Tensor]:
        sums = {f"{name}_sums": tensor for name, tensor in self._steps.state.items()}
        live = self._steps.weights.tensors() if self._averaging else {}
        return sums | live | {"place": self._place}
