"""Turn the default search space and the user's changes to it into Optuna's distributions."""

import json
import math
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from embedlab.errors import EmbedlabError
from embedlab.jobs.training.settings import Range
from embedlab.jobs.training.task import Changes, Task

Draw = dict[str, Any]
"""A trial's values as Optuna holds them. A choice is JSON text, since it may be a list."""


class SearchSpace:
    """The settings that a search varies. One that the user has set stays fixed, unless named."""

    def __init__(self, task: Task[Any]) -> None:
        settings, self.defaults = task.settings, task.resolved({})
        fixed = settings.given()
        space = {key: values for key, values in task.default_space().items() if key not in fixed}
        self.distributions: dict[str, Any] = {}
        for key, values in (space | (settings.search or {})).items():
            if isinstance(values, Range):
                # Pydantic gives an int for 3.0 only if the setting takes whole numbers.
                highest = getattr(settings.for_one_training({key: values.high}), key)
                self.distributions[key] = _numbers(values, is_whole=isinstance(highest, int))
            elif values:
                choices = list(dict.fromkeys(map(json.dumps, values)))
                self.distributions[key] = CategoricalDistribution(choices)
        if not self.distributions:
            raise EmbedlabError("every setting is fixed. Name those to vary in `search`.")

    def default_draw(self) -> Draw:
        """Return the default recipe's values, except any that are outside the space."""
        draw = {}
        for key, distribution in self.distributions.items():
            value = self.defaults.get(key)
            if isinstance(distribution, CategoricalDistribution):
                if json.dumps(value) in distribution.choices:
                    draw[key] = json.dumps(value)
            elif value is not None and distribution.low <= value <= distribution.high:
                draw[key] = value
        return draw

    def changes(self, draw: Draw) -> Changes:
        """Return a draw as settings, with two digits where that is in range, for readability."""
        changes = {}
        for key, value in draw.items():
            distribution = self.distributions[key]
            if isinstance(distribution, CategoricalDistribution):
                value = json.loads(value)
            elif isinstance(distribution, FloatDistribution):
                value = min(max(float(f"{value:.2g}"), distribution.low), distribution.high)
            elif isinstance(distribution, IntDistribution) and key == "dim":
                unit = math.gcd(distribution.low, distribution.high, 8)  # Models need even widths.
                value = unit * round(value / unit)
            changes[key] = value
        return changes


def _numbers(bounds: Range, *, is_whole: bool) -> BaseDistribution:
    if is_whole:
        return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.is_logarithmic)
    return FloatDistribution(bounds.low, bounds.high, log=bounds.is_logarithmic)
