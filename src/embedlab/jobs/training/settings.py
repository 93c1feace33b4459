"""The settings that turn one training into a search, or into several seeds."""

from typing import Any, ClassVar, Self

from pydantic import model_validator

from embedlab.errors import suggest
from embedlab.settings import Settings, SettingsError, setting

DEFAULT_TRIALS, MAX_TRIALS = 20, 10_000


class Range(Settings):
    """The numbers from `low` to `high`. They are whole ones if the setting takes only those."""

    low: float
    high: float
    log: bool | None = setting(
        None, "Whether to draw on a log scale. The default is yes if `high` is 10 × `low` or more."
    )

    @property
    def is_logarithmic(self) -> bool:
        """Return whether values are drawn on a log scale."""
        return 0 < 10 * self.low <= self.high if self.log is None else self.log


Space = dict[str, Range | list[Any]]
"""For each setting that a search varies, its range or its choices."""


class SearchSettings(Settings):
    """A base class for the settings of the training jobs."""

    SEARCHABLE: ClassVar[tuple[str, ...]] = ()
    """The hyperparameters. A setting that changes the data or the measure is not among them."""

    trials: int | None = setting(
        None,
        "Search for better settings in this many trials, of which the first has the defaults.",
        ge=1,
        le=MAX_TRIALS,
    )
    search_seconds: float | None = setting(
        None,
        "Search for better settings for about this many seconds. The result is then not "
        "reproducible.",
        gt=0,
    )
    search: dict[str, Range | list[Any] | None] | None = setting(
        None,
        "Changes to the search space. Give each setting a list of choices, a range as {low: 0.01, "
        "high: 1}, or null to keep it at its default.",
    )
    seeds: int | None = setting(
        None,
        "Train this many seeds, counting up from `seed`. Report their mean and standard deviation, "
        "and keep the best on validation.",
        ge=1,
        le=100,
    )

    @property
    def searches(self) -> bool:
        """Return whether the job searches for its settings."""
        return bool(self.trials or self.search_seconds) or self.search is not None

    @property
    def max_trials(self) -> int:
        """Return the number of trials after which a search ends, if time is left."""
        return self.trials or (MAX_TRIALS if self.search_seconds else DEFAULT_TRIALS)

    @property
    def undecided(self) -> tuple[str, ...]:
        """Return the settings that the job may choose, and so must not log when it starts."""
        return self.SEARCHABLE if self.searches else ()

    def for_search(self) -> Self:
        """Return settings that search, with the default budget if they state none."""
        return self if self.searches else self.changed({"trials": DEFAULT_TRIALS})

    def for_one_training(self, changes: dict[str, Any]) -> Self:
        """Return the settings of a single training, with a trial's or a seed's `changes`."""
        return self.changed(dict.fromkeys(SearchSettings.model_fields) | changes)

    @model_validator(mode="before")
    @classmethod
    def _check_shapes(cls, values: Any) -> Any:
        """Explain a malformed space. Pydantic would list what each member of the union wants."""
        space = values.get("search") if isinstance(values, dict) else None
        for key, given in space.items() if isinstance(space, dict) else ():
            if key not in cls.SEARCHABLE:
                hint = suggest(str(key), cls.SEARCHABLE, count=1)
                raise SettingsError(f"search: {key!r} cannot be searched.{hint}", "search")
            if not (given is None or isinstance(given, dict | Range | list)) or given == []:
                message = "give a list of choices, a range as {low: 1, high: 9}, or null."
                raise SettingsError(f"search: {key}: {message}", "search")
        return values

    @model_validator(mode="after")
    def _check_space(self) -> Self:
        """Refuse a value that its setting would refuse, before any trial is trained."""
        for key, given in (self.search or {}).items():
            try:
                if isinstance(given, Range) and not given.low < given.high:
                    raise SettingsError(f"{key}: `low` must be below `high`.")
                if isinstance(given, Range) and given.log and given.low <= 0:
                    raise SettingsError(f"{key}: a log scale needs a `low` above 0.")
                for value in (given.low, given.high) if isinstance(given, Range) else given or ():
                    self.for_one_training({key: value})
            except SettingsError as error:
                raise SettingsError(f"search: {error}", "search") from None
        return self
