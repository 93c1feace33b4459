"""The settings for preparing a graph. `--help` imports them, so they need only Pydantic."""

import os
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, WithJsonSchema, model_validator

from embedlab.kge.data.readers.settings import ReaderSettings
from embedlab.settings import SplitSeed, setting

HELD_OUT_SHARE = 0.05
"""By default, the validation and the test split each get this share of the facts."""


def _cutoff_as_text(value: Any) -> Any:
    """Accept the numbers and dates that YAML makes of `2024` and `2024-01-31`."""
    return str(value) if isinstance(value, date | int | float) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


_Cutoff = Annotated[
    str, BeforeValidator(_cutoff_as_text), WithJsonSchema({"type": ["string", "number"]})
]
_Paths = Annotated[list[Path], BeforeValidator(_as_list, json_schema_input_type=Path | list[Path])]


class DetailSettings(ReaderSettings):
    """How to read files as facts, and what else is known of them and of their labels."""

    names: Path | None = setting(
        None,
        "A file of labels and their names. Answers and exports show the names, and queries may "
        "use them.",
    )
    descriptions: Path | None = setting(None, "A file of labels and their descriptions.")
    false_facts: _Paths | None = setting(
        None,
        "Files of triples that are known to be false. A file whose name says train, valid or test "
        "belongs to that split.",
    )
    symmetric: list[str] | None = setting(
        None, "Relations that hold both ways. Each of their facts is stored in both directions."
    )

    def files(self) -> dict[str, Path]:
        false_files = enumerate(self.false_facts or [], start=1)
        return super().files() | {f"false_facts_{number}": path for number, path in false_files}

    def portable(self) -> dict[str, Any]:
        return {key: value for key, value in super().portable().items() if key != "false_facts"}


class PrepareSettings(DetailSettings):
    """How to read files as a graph, and how to split it."""

    holdout_relations: list[str] | None = setting(
        None, "Draw validation and test triples only from these relations."
    )
    valid_share: float | None = setting(
        None,
        "The fraction of the facts to hold out for validation. The default is 0.05, but at most "
        "about 5,000 facts.",
        ge=0,
        lt=1,
    )
    test_share: float | None = setting(
        None,
        "The fraction of the facts to hold out for testing. The default is 0.05, but at most "
        "about 5,000 facts.",
        ge=0,
        lt=1,
    )
    split_by: Literal["hash", "date"] | None = setting(
        None,
        "How to split: by a hash of the labels, or by the date column, so that the latest facts "
        "are the test split. The default is hash, unless a cut-off date is given.",
    )
    valid_from: _Cutoff | None = setting(
        None, "Split by date, and start the validation split at this date, such as 2023-01-01."
    )
    test_from: _Cutoff | None = setting(
        None, "Split by date, and start the test split at this date, such as 2024-01-01."
    )
    date_format: str | None = setting(
        None,
        "How the date column is written, as a strptime pattern such as %d/%m/%Y. By default, it "
        "is detected.",
        min_length=1,
    )
    split_seed: SplitSeed = 0

    @property
    def splits_by_date(self) -> bool:
        """Return whether the facts are split by their dates."""
        return self.split_by == "date" or self.valid_from is not None or self.test_from is not None

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        shares = (self.valid_share, self.test_share)
        if sum(HELD_OUT_SHARE if share is None else share for share in shares) >= 1:
            raise ValueError("`valid_share` and `test_share` must add up to less than 1.")
        for split, share, cutoff in (
            ("valid", self.valid_share, self.valid_from),
            ("test", self.test_share, self.test_from),
        ):
            if cutoff is not None and share is not None:
                raise ValueError(f"give `{split}_share` or `{split}_from`, not both.")
            if cutoff is not None and self.split_by == "hash":
                raise ValueError(f"`{split}_from` splits by date, so `split_by` cannot be hash.")
        if self.date_format and not self.splits_by_date:
            raise ValueError("`date_format` applies only if `split_by` is date.")
        return self
