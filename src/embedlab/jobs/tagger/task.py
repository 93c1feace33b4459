"""A corpus with a job's settings, as a search or a series of seeds trains on it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from embedlab.jobs.tagger.settings import TaggerTrainSettings
from embedlab.jobs.training.settings import Range, SearchSettings, Space
from embedlab.jobs.training.task import Changes
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.reporter import Metrics, Reporter, prefixed
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.overlap import untrained
from embedlab.tagger.evaluation.evaluate import headline_scores
from embedlab.tagger.settings import TrainSettings
from embedlab.tagger.trained import Tagger
from embedlab.tagger.training.defaults import resolve
from embedlab.tagger.training.start import Start
from embedlab.tagger.training.train import train_resolved
from embedlab.tagger.training.words import starts_from_text


class TaggerTask:
    """The `Task` of `tagger train`."""

    group = "tagger"

    def __init__(
        self,
        corpus: Corpus,
        settings: TaggerTrainSettings,
        vectors: Vectors | None,
        earlier: Tagger | None,
    ) -> None:
        self.settings: SearchSettings = settings
        self.has_validation = len(corpus.dev) > 0
        self.from_text = starts_from_text(settings, [*corpus.dev, *corpus.test])
        """Whether the scores start from raw text."""
        self._corpus, self._settings = corpus, settings
        self._vectors, self._earlier = vectors, earlier
        self.start = Start.of(settings, vectors, earlier)
        self._start_is_used = False
        self._recipe = self.resolve({})

    def resolve(self, changes: Changes) -> TrainSettings:
        """Return the settings of a training, with the defaults filled in."""
        return resolve(self._settings.for_one_training(changes), self._corpus, self.start)

    def resolved(self, changes: Changes) -> dict[str, Any]:
        return self.resolve(changes).model_dump(mode="json", exclude_none=True)

    def implied(self, changes: Changes) -> Changes:
        return {}

    def default_space(self) -> Space:
        """Return ranges around the defaults, which differ for a parser and for an encoder."""
        recipe = self._recipe
        rate, feature_rate = recipe.learning_rate, recipe.feature_learning_rate
        space: Space = {
            "learning_rate": Range(low=rate / 3, high=rate * 4),
            "feature_learning_rate": Range(low=feature_rate / 3, high=feature_rate * 4),
            "dropout": Range(low=recipe.dropout / 3, high=min(recipe.dropout + 0.2, 0.9)),
        }
        if recipe.encoder_learning_rate:
            rate = recipe.encoder_learning_rate
            space["encoder_learning_rate"] = Range(low=rate / 3, high=rate * 3, log=True)
        elif not self._earlier and recipe.depth:
            space["dim"] = [recipe.dim, min(recipe.dim + 64, 2048)]
            space["depth"] = [recipe.depth, min(recipe.depth + 1, 8)]
        return space

    def train(
        self, changes: Changes, reporter: Reporter, checkpoints: Path, *, blind: bool = False
    ) -> Tagger:
        if self._start_is_used:  # Fine-tuning has changed that copy of the encoder.
            self.start = Start.of(self._settings, self._vectors, self._earlier)
        self._start_is_used = True
        corpus = replace(self._corpus, test=()) if blind else self._corpus
        return train_resolved(corpus, self.resolve(changes), self.start, reporter, checkpoints)

    def epoch_score(self, values: Mapping[str, float]) -> float | None:
        """Return the mean dev score. The segmenter's counts only if nothing else is learnt."""
        prefix = "segments/dev/" if self._recipe.layers == ["segments"] else "dev/"
        scores = [value for name, value in values.items() if name.startswith(prefix)]
        return fmean(scores) if scores else None

    def validate(self, model: Tagger, *, blind: bool = False) -> float | None:
        scores = self._scores(model, "dev")
        return fmean(scores.values()) if scores else None

    def evaluate(self, model: Tagger) -> Metrics:
        dev, test = (prefixed(split, self._scores(model, split)) for split in ("dev", "test"))
        return dev | test

    def _scores(self, model: Tagger, split: str) -> Metrics:
        examples = untrained(self._corpus.split(split), model.trained_hashes)
        return headline_scores(model, examples, self._settings, raw=self.from_text)
