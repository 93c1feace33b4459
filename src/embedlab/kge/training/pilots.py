"""Short pilot trainings, which choose the settings that a graph's size and density do not predict.

The best `regularisation` depends on how noisy the facts are. It differs tenfold between
graphs of similar density, and small embeddings show within a few epochs which value it is.
"""

import itertools
import logging
from collections.abc import Callable, Mapping
from functools import cache

from embedlab.kge.data.graph import Graph
from embedlab.kge.settings import ResolvedSettings, TrainSettings
from embedlab.kge.training.recipes import Choices, pilot_epochs, resolve_settings
from embedlab.kge.training.trainee import validation_score
from embedlab.reporter import Reporter

log = logging.getLogger(__name__)

FIRST, STRONGER, WEAKER = 0.02, (0.05, 0.07, 0.1), (0.01, 0.005)
"""The values of `regularisation`. The score has one peak, so pilots go on only while it rises."""
ANSWER_WEIGHTING = 0.5
"""The best `regularisation` is tried again with this `answer_weighting`."""
_MOST_PILOTS = 1 + max(len(STRONGER), 1 + len(WEAKER)) + 1
"""The first value, the longer way from it, and the pilot for `answer_weighting`."""
_SETTINGS = {
    "optimiser": "adagrad",
    "learning_rate": 0.2,
    "dim": 128,
    "batch_size": 256,
    "negatives": 64,
    "sample_candidates": 100_000,
    "checkpoint_seconds": 24 * 3600,  # No pilot is ever resumed.
}
"""Pilots run on the CPU and ignore the user's hyperparameters, so each graph gets one choice."""
_USERS_SETTINGS = "engine", "table", "memory_gb"
"""These say how to compute a training, and not what it learns."""

Train = Callable[[Graph, ResolvedSettings, Reporter], object]


def run_pilots(graph: Graph, settings: TrainSettings, train: Train, reporter: Reporter) -> Choices:
    """Return the settings of the pilot with the best validation MRR."""
    graph = graph.without_test()
    epochs = pilot_epochs(graph)
    common = _SETTINGS | {"epochs": epochs, "validate_every": epochs}
    common |= {key: getattr(settings, key) for key in _USERS_SETTINGS}
    started = itertools.count()

    @cache
    def score(**choices: float) -> float:
        listener = _Listener(reporter, next(started))
        train(graph, resolve_settings(TrainSettings(**common, **choices), graph), listener)
        return listener.score

    best = {"regularisation": _climb(lambda value: score(regularisation=value))}
    if score(**best, answer_weighting=ANSWER_WEIGHTING) > score(**best):
        best["answer_weighting"] = ANSWER_WEIGHTING
    log.info("The best pilot training had %s.", ", ".join(f"{k} {v}" for k, v in best.items()))
    return best


def _climb(score: Callable[[float], float]) -> float:
    """Return the `regularisation` at the peak of `score`, which should cache its results.

    The value nearer to `FIRST` wins a tie.
    """
    uphill = STRONGER if score(FIRST) < score(STRONGER[0]) else WEAKER
    best = FIRST
    for value in uphill:
        if score(value) <= score(best):
            break
        best = value
    return best


class _Listener:
    """A `Reporter` that keeps one pilot's validation score, and shows the progress of them all."""

    def __init__(self, reporter: Reporter, number: int) -> None:
        self._reporter, self._number = reporter, number
        self.score = 0.0

    def progress(self, task: str, done: int, total: int) -> None:
        self._reporter.progress("pilots", self._number * total + done, _MOST_PILOTS * total)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        if (score := validation_score(values)) is not None:
            self.score = score
