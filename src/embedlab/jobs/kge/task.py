"""A graph with a job's settings, as a search or a series of seeds trains on it."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from embedlab.jobs.kge.common import RANKING_SETTINGS
from embedlab.jobs.kge.settings import KgeTrainSettings
from embedlab.jobs.training.settings import Range, SearchSettings, Space
from embedlab.jobs.training.task import Changes
from embedlab.kge.data.graph import Graph
from embedlab.kge.evaluation.evaluate import Evaluation, evaluate, validation_mrr
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.trained import SHAPE_SETTINGS, TrainedModel
from embedlab.kge.training.recipes import PILOTED_SETTINGS, resolve_settings
from embedlab.kge.training.train import pilot_on_ranks, train_on_ranks
from embedlab.kge.training.trainee import validation_score
from embedlab.reporter import SILENT, Metrics, Reporter
from embedlab.training.distributed.group import Group


class GraphTask:
    """The `Task` of `kge train`. `unlogged` names the settings that do not apply to this graph.

    `reporter` and `checkpoints` are for the pilot trainings, which run once if any are needed.
    """

    group = "kge"

    def __init__(
        self,
        graph: Graph,
        settings: KgeTrainSettings,
        earlier: TrainedModel | None,
        ranks: Group,
        unlogged: set[str],
        reporter: Reporter = SILENT,
        checkpoints: Path | None = None,
    ) -> None:
        self.settings: SearchSettings = settings
        self.has_validation = len(graph.valid) > 0
        self._graph, self._settings, self._earlier = graph, settings, earlier
        self._ranks, self._unlogged = ranks, unlogged
        self._pilots = cache(partial(pilot_on_ranks, ranks, graph, settings, reporter, checkpoints))
        self._ranking = settings.model_dump(include=RANKING_SETTINGS)

    def resolve(self, changes: Changes) -> ResolvedSettings:
        """Return the settings of a training, with the recipe filled in."""
        settings = self._settings.for_one_training(changes)
        return resolve_settings(settings, self._graph, self._earlier, self._pilots)

    def resolved(self, changes: Changes) -> dict[str, Any]:
        resolved = self.resolve(changes)
        return resolved.model_dump(mode="json", exclude_none=True, exclude=self._unlogged)

    def implied(self, changes: Changes) -> Changes:
        implied: Changes = {}
        if "regularisation" in changes:  # This skips the pilots, so name what they would set.
            others = {key: value for key, value in changes.items() if key != "regularisation"}
            implied = self._taken_from(self.resolve(others), PILOTED_SETTINGS, changes)
        # Trials are pruned against each other, so a wider one must not be validated later.
        return implied | self._taken_from(self._recipe, ["validate_every"], changes | implied)

    def _taken_from(
        self, source: ResolvedSettings, keys: Sequence[str], changes: Changes
    ) -> Changes:
        """Return the values of `keys` in `source` that `changes` neither name nor lead to."""
        wanted = source.model_dump(include={*keys} - {*changes}, exclude_none=True)
        own = self.resolve(changes)
        return {key: value for key, value in wanted.items() if value != getattr(own, key)}

    def default_space(self) -> Space:
        """Return ranges around the model's own recipe, which is already scaled to the graph."""
        recipe = self._recipe
        rate, relation_rate = recipe.learning_rate, recipe.relation_learning_rate
        space: Space = {
            "learning_rate": Range(low=rate / 3, high=rate * 3, log=True),
            "relation_learning_rate": Range(low=relation_rate / 5, high=relation_rate * 3),
            "dropout": Range(low=0, high=0.2),
            "negatives": [recipe.negatives // 2 or 1, recipe.negatives, recipe.negatives * 2],
            "dim": [recipe.dim, recipe.dim * 2],
        }
        if recipe.regularisation:
            weight = recipe.regularisation
            space["regularisation"] = Range(low=weight / 3, high=weight * 4)
        if recipe.answer_weighting:
            space["answer_weighting"] = Range(low=0, high=1)
        # A softmax ignores a constant in its logits.
        if recipe.loss != "softmax" and recipe.margin:
            space["margin"] = Range(low=recipe.margin / 3, high=recipe.margin * 3)
        fixed = SHAPE_SETTINGS if self._earlier else ()
        return {key: values for key, values in space.items() if key not in fixed}

    def train(
        self, changes: Changes, reporter: Reporter, checkpoints: Path, *, blind: bool = False
    ) -> TrainedModel:
        graph, settings = self._without_test if blind else self._graph, self.resolve(changes)
        return train_on_ranks(
            self._ranks, graph, settings, self._earlier, reporter, checkpoints, calibrated=not blind
        )

    def epoch_score(self, values: Mapping[str, float]) -> float | None:
        return validation_score(values)

    def validate(self, model: TrainedModel, *, blind: bool = False) -> float | None:
        return validation_mrr(model, self._without_test if blind else self._graph, **self._ranking)

    def evaluation(self, model: TrainedModel, reporter: Reporter = SILENT) -> Evaluation:
        """Return the full evaluation of a model on the validation and test splits."""
        return evaluate(model, self._graph, reporter=reporter, **self._ranking)

    def evaluate(self, model: TrainedModel) -> Metrics:
        found = self.evaluation(model)
        names = ("mrr", "hits_at_1", "hits_at_3", "hits_at_10")
        keys = [f"{prefix}/{name}" for prefix in found.fingerprints for name in names]
        return {key: found.metrics[key] for key in keys}

    @cached_property
    def _recipe(self) -> ResolvedSettings:
        return self.resolve({})

    @cached_property
    def _without_test(self) -> Graph:
        return self._graph.without_test()
