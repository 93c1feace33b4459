"""The base class of every job's settings, and the setting types that several jobs share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from embedlab.errors import EmbedlabError, suggest

SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class SettingsError(EmbedlabError):
    """An invalid setting. `key` is its name, or None if several settings conflict."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class Settings(BaseModel):
    """An immutable, validated group of settings.

    Every setting has a default and a description. Command-line flags, the JSON schema and the
    reference pages are generated from them.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user wrote, and raise `SettingsError` for the first problem."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0]) if problem["loc"] else None
            message = problem["msg"].removeprefix("Value error, ")
            if key is not None:
                if problem["type"] == "missing":
                    message = f"{problem['loc'][-1]!r} is missing"
                message = f"{key}: {message} (got {repr(problem['input'])[:200]})"
                if problem["type"] in ("string_type", "path_type"):
                    message += ". Put text in quotes."
            raise SettingsError(message, key) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                hint = suggest(str(key), cls.model_fields, count=1)
                raise SettingsError(f"unknown setting {key!r}.{hint}", key)
        return values

    def given(self) -> dict[str, Any]:
        """Return the settings that were given a value, and not left to their defaults."""
        values = {key: value for key, value in self if key in self.model_fields_set}
        return {key: value for key, value in values.items() if value is not None}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a validated copy with other values for some settings."""
        return self.parse({**self.given(), **changes})

    def files(self) -> dict[str, Path]:
        """Return the settings whose values are paths. These files are inputs of the job."""
        return {key: value for key, value in self if isinstance(value, Path)}

    def portable(self) -> dict[str, Any]:
        """Return the settings as JSON values, without paths, for an output's manifest."""
        return self.model_dump(mode="json", exclude=set(self.files()))


def setting(default: Any, description: str, **limits: Any) -> Any:
    """Declare a setting. `limits` are Pydantic's constraints, such as `ge=1`."""
    return Field(default, description=description, **limits)


def two_digits(number: float) -> float:
    """Round to two significant digits, so that the recorded settings are easy to read."""
    return float(f"{number:.2g}")


def _split_at_commas(value: Any) -> Any:
    """Read the text `upos,ner` or `[upos, ner]` as a list of two names."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return value
    names: list[str] = []
    for item in items:
        names += [name.strip() for name in item.strip("[]").split(",")]
    return names


COMMA_LIST = BeforeValidator(_split_at_commas)
"""Annotate a list setting with this to accept comma-separated text too."""


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("not a known text encoding") from None
    return name


def _separator_name(given: Any) -> Any:
    """Accept a separator's character, such as `;`, in place of its name."""
    character = "\t" if given == r"\t" else given
    for name in SEPARATORS:
        if SEPARATORS[name] == character:
            return name
    return given


Encoding = Annotated[
    str,
    AfterValidator(_check_encoding),
    Field(description="The encoding of the input text files, such as cp1252 or utf-16."),
]
Separator = Annotated[
    Literal["tab", "comma", "semicolon", "pipe", "space"] | None,
    BeforeValidator(_separator_name),
    Field(description="The column separator. By default, it is detected from the first lines."),
]
SplitSeed = Annotated[
    int, Field(description="The seed for splitting data that does not come already split.", ge=0)
]
Device = Annotated[
    str,
    Field(description="The PyTorch device, such as cpu or cuda. auto uses a GPU if there is one."),
]
Patience = Annotated[
    int, Field(description="Stop early after this many validations without improvement.", ge=1)
]


class Schedule(Settings):
    """The settings for how long a model trains, and how often it is checkpointed."""

    epochs: int | None = setting(None, "The maximum number of passes over the training set.", ge=1)
    max_seconds: float | None = setting(
        None, "Stop training after this many seconds. The result is then not reproducible.", gt=0
    )
    patience: Patience = 4
    checkpoint_seconds: float = setting(
        10.0, "The minimum number of seconds between two checkpoints.", ge=0
    )

    def with_share_of_time(self, share: float) -> Self:
        """Return a copy for one phase of training, with `share` of `max_seconds`."""
        seconds = None if self.max_seconds is None else self.max_seconds * share
        return self.model_copy(update={"max_seconds": seconds})


def _check_bits(bits: int) -> int:
    if bits not in (8, 16):
        raise ValueError("expected 8 or 16")
    return bits


Bits = Annotated[int, AfterValidator(_check_bits), WithJsonSchema({"enum": [8, 16]})]
"""The width of a fixed-point number, which is 8 or 16 bits."""
