"""Short pilot trainings, which choose the settings that a graph's size and density do not predict.

The best weight of the regulariser depends on how noisy the facts are. It differs tenfold between
graphs of similar density, and small embeddings show within a few epochs which weight it is.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import itemgetter

from embedlab.kge.data.graph import Graph
from embedlab.kge.settings import ResolvedSettings, TrainSettings
from embedlab.kge.training.recipes import Choices, pilot_epochs, resolve_settings
from embedlab.kge.training.trainee import validation_score
from embedlab.reporter import Reporter

log = logging.getLogger(__name__)

REGULARISATIONS = (0.005, 0.01, 0.02, 0.05, 0.1)
ANSWER_WEIGHTING = 0.5
"""The best of the pilots with those weights is tried again with this."""
_SETTINGS = {
    "optimiser": "adagrad",
    "learning_rate": 0.2,
    "dim": 128,
    "batch_size": 256,
    "negatives": 64,
    "sample_candidates": 100_000,
}
"""Pilots run on the CPU and ignore the user's hyperparameters, so each graph gets one choice."""

Train = Callable[[Graph, ResolvedSettings, Reporter], object]


def run_pilots(graph: Graph, engine: str | None, train: Train, reporter: Reporter) -> Choices:
    """Return the settings of the pilot with the best validation MRR."""
    # Test facts may not even filter the ranking.
    graph = replace(graph, test=graph.test[:0], false_facts={})
    epochs, total = pilot_epochs(graph), len(REGULARISATIONS) + 1
    common = _SETTINGS | {"engine": engine, "epochs": epochs, "validate_every": epochs}
    tried: list[tuple[float, Choices]] = []

    def run(choices: Choices) -> Choices:
        """Train one pilot, and return the best choices so far. The earlier ones win a tie."""
        listener = _Listener(reporter, len(tried), total)
        train(graph, resolve_settings(TrainSettings(**common, **choices), graph), listener)
        tried.append((listener.score, choices))
        return max(tried, key=itemgetter(0))[1]

    for weight in REGULARISATIONS:
        best = run({"regularisation": weight})
    best = run(best | {"answer_weighting": ANSWER_WEIGHTING})
    log.info("The best pilot training had %s.", ", ".join(f"{k} {v}" for k, v in best.items()))
    return best


class _Listener:
    """A `Reporter` that keeps one pilot's validation score, and shows the progress of them all."""

    def __init__(self, reporter: Reporter, number: int, pilots: int) -> None:
        self._reporter, self._number, self._pilots = reporter, number, pilots
        self.score = 0.0

    def progress(self, task: str, done: int, total: int) -> None:
        self._reporter.progress("pilots", self._number * total + done, self._pilots * total)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        if (score := validation_score(values)) is not None:
            self.score = score
