"""Short pilot trainings, which choose the settings that a graph's size and density do not predict.

The best weight of the regulariser depends on how noisy the facts are. It differs twentyfold between
graphs of the same density, and small embeddings show within a few epochs which weight it is.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

from embedlab.kge.data.graph import Graph
from embedlab.kge.settings import ResolvedSettings, TrainSettings
from embedlab.kge.training.recipes import Choices, pilot_epochs, resolve_settings
from embedlab.reporter import Reporter

log = logging.getLogger(__name__)

REGULARISATIONS = (0.005, 0.01, 0.02, 0.04, 0.06, 0.09)
ANSWER_WEIGHTING = 0.5
_SMALL = {"dim": 128, "batch_size": 256, "negatives": 64}
_WHERE_TO_RUN = ("device", "engine", "table", "memory_gb", "sample_candidates")
"""Pilots take only these of the user's settings, so every training on a graph gets one choice."""

Train = Callable[[Graph, ResolvedSettings, Reporter], object]


def run_pilots(graph: Graph, settings: TrainSettings, train: Train, reporter: Reporter) -> Choices:
    """Return the `regularisation` and any `answer_weighting` with the best validation MRR."""
    # Test facts may not even filter the ranking.
    graph = replace(graph, test=graph.test[:0], false_facts={})
    epochs, total = pilot_epochs(graph), len(REGULARISATIONS) + 1
    common = {key: getattr(settings, key) for key in _WHERE_TO_RUN}
    common |= _SMALL | {"epochs": epochs, "validate_every": epochs}

    def score(number: int, choices: Choices) -> float:
        listener = _Listener(reporter, number, total)
        train(graph, resolve_settings(TrainSettings(**common, **choices), graph), listener)
        return listener.score

    candidates = [{"regularisation": weight} for weight in REGULARISATIONS]
    scores = [score(number, choices) for number, choices in enumerate(candidates)]
    best = candidates[scores.index(max(scores))]
    weighted = best | {"answer_weighting": ANSWER_WEIGHTING}
    if score(total - 1, weighted) > max(scores):
        best = weighted
    log.info("Pilot trainings chose %s.", " and ".join(f"{k} {v}" for k, v in best.items()))
    return best


class _Listener:
    """A `Reporter` that keeps one pilot's validation score, and shows the progress of them all."""

    def __init__(self, reporter: Reporter, number: int, pilots: int) -> None:
        self._reporter, self._number, self._pilots = reporter, number, pilots
        self.score = 0.0

    def progress(self, task: str, done: int, total: int) -> None:
        self._reporter.progress("pilots", self._number * total + done, self._pilots * total)

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            if name.startswith("valid_sample"):
                self.score = value
