"""What a search, or a series of seeds, needs from a field."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

from embedlab.jobs.training.settings import SearchSettings, Space
from embedlab.reporter import Metrics, Reporter

Model = TypeVar("Model")
Changes = dict[str, Any]
"""Values for some settings, in place of the user's or the defaults."""


class Task(Protocol[Model]):
    """A job's data and settings, from which any number of models can be trained."""

    group: str
    """The first word of the commands, such as `kge`."""
    settings: SearchSettings
    """The user's settings."""
    has_validation: bool

    def resolved(self, changes: Changes) -> dict[str, Any]:
        """Return every setting of a training as JSON values, with the defaults filled in."""

    def implied(self, changes: Changes) -> Changes:
        """Return the further settings that a trial needs, to keep the rest of the recipe."""

    def default_space(self) -> Space:
        """Return the search space around the default recipe."""

    def train(
        self, changes: Changes, reporter: Reporter, checkpoints: Path, *, blind: bool = False
    ) -> Model:
        """Train a model. A `blind` training is given no test split, not even to filter with."""

    def epoch_score(self, values: Mapping[str, float]) -> float | None:
        """Return the validation score among an epoch's metrics, if the epoch was validated."""

    def validate(self, model: Model, *, blind: bool = False) -> float | None:
        """Return the score on the whole validation split. Higher is better."""

    def evaluate(self, model: Model) -> Metrics:
        """Return the model's main scores on the validation split and the test split."""


class Curves:
    """A `Reporter` that keeps a training's metrics, to report them once that model is chosen."""

    def __init__(self) -> None:
        self._points: list[tuple[Metrics, int]] = []

    def progress(self, task: str, done: int, total: int) -> None:
        """Ignore progress."""

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        """Keep one point of each curve."""
        self._points.append((dict(values), step))

    def replay(self, reporter: Reporter) -> None:
        """Report every point again."""
        for values, step in self._points:
            reporter.metrics(values, step)
