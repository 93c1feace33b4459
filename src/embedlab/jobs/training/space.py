"""Turn the default search space and the user's changes to it into Optuna's distributions."""

import json
import math
from contextlib import suppress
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
from embedlab.settings import two_digits

Draw = dict[str, Any]
"""A trial's values as Optuna holds them. A choice is JSON text, since it may be a list."""


class SearchSpace:
    """The settings that a search varies. One that the user has set stays fixed, unless named."""

    def __init__(self, task: Task[Any]) -> None:
        settings, self.defaults = task.settings, task.resolved({})
        fixed = settings.given()
        space = {key: values for key, values in task.default_space().items() if key not in fixed}
        self._task, self._named = task, set(settings.search or ())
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
        changes = {key: self._value(key, drawn) for key, drawn in draw.items()}
        named = {key: changes[key] for key in self._named & draw.keys()}
        # The default ranges are multiples of the recipe, which a choice of `model` may change.
        with suppress(EmbedlabError):  # The trial then fails, and says why.
            task = self._task
            recipe = task.resolved(named | task.implied(named)) if named else self.defaults
            for key in draw.keys() - self._named:
                usual, own = self.defaults.get(key), recipe.get(key)
                if usual and own is not None and own != usual:
                    scaled = changes[key] * own / usual
                    changes[key] = round(scaled) if isinstance(own, int) else two_digits(scaled)
            changes |= task.implied(changes)
        return changes

    def _value(self, key: str, drawn: Any) -> Any:
        distribution = self.distributions[key]
        if isinstance(distribution, CategoricalDistribution):
            return json.loads(drawn)
        low, high = distribution.low, distribution.high
        if isinstance(distribution, FloatDistribution):
            return min(max(two_digits(drawn), low), high)
        if key == "dim":  # Complex numbers need an even width.
            unit = 8 if high - low >= 64 else 2
            return unit * min(max(round(drawn / unit), math.ceil(low / unit)), high // unit)
        return drawn


def _numbers(bounds: Range, *, is_whole: bool) -> BaseDistribution:
    if is_whole:
        return IntDistribution(int(bounds.low), int(bounds.high), log=bounds.is_logarithmic)
    return FloatDistribution(bounds.low, bounds.high, log=bounds.is_logarithmic)
