"""Examples as they were read, before their labels are numbered and their sets drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.settings import BuildSettings
from embedlab.core.delimited import column_key
from embedlab.core.errors import EmbedlabError, located, suggest

LABEL_WORDS = frozenset(("label", "labels", "class", "target", "category", "outcome"))
MISSING = frozenset(("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "inf"))
"""What tables put for a value that is not there, in lower case."""
ID_WORDS = frozenset(("id", "index", "unnamed_0"))


@dataclass(frozen=True)
class Examples:
    path: Path
    features: NDArray[Any]
    """[examples, features]"""
    labels: dict[str, list[str]]
    """Each label column's cells. Numbers are written as Python reads them."""
    lines: Sequence[int] | None = None
    """Where each example is in the file, if that is text."""
    feature_names: list[str] | None = None
    names: Sequence[str] | None = None
    """What each example is, such as a word. It then decides the example's set."""

    def at(self, index: int, message: str) -> str:
        """A message about one example, with its place."""
        if self.lines is None:
            return located(f"row {index} (counted from 0): {message}", self.path)
        return located(message, self.path, self.lines[index])

    def checked(self) -> "Examples":
        if not len(self.features):
            raise EmbedlabError("there are no examples.", self.path)
        if not (finite := np.isfinite(self.features)).all():
            row, column = map(int, np.unravel_index(finite.argmin(), finite.shape))
            name = repr(self.feature_names[column]) if self.feature_names else column + 1
            message = f"feature {name} is missing or not a finite {self.features.dtype} number."
            raise EmbedlabError(self.at(row, message))
        return self


def choose_columns(
    names: Sequence[str], settings: BuildSettings, path: Path, line: int | None = None
) -> tuple[list[int], list[int]]:
    """The places of a table's label columns and of its features."""
    keys = [column_key(name) for name in names]

    def find(name: str) -> int:
        found = [i for i, own in enumerate(names) if own.strip() == name]
        found = found or [i for i, key in enumerate(keys) if key == column_key(name)]
        found = found or [i for i in range(len(names)) if str(i + 1) == name]
        if len(found) != 1:
            message = f"{len(found) or 'no'} columns are named {name!r}."
            raise EmbedlabError(message + ("" if found else suggest(name, names)), path, line)
        return found[0]

    skipped = {find(name) for name in settings.skip_columns or ()}
    if not names[0].strip():  # the row numbers that pandas and R write
        skipped.add(0)
    kept = [place for place in range(len(names)) if place not in skipped]
    labels = list(dict.fromkeys(map(find, settings.label_columns or ())))
    labels = labels or kept[: settings.outputs or 1]
    features = sorted(set(kept) - set(labels))
    if not features:
        raise EmbedlabError("no column is left for the features.", path, line)
    likely = [place for place in [*labels, *features] if keys[place] in LABEL_WORDS]
    if likely and likely[0] not in labels and not settings.label_columns:
        raise EmbedlabError(
            f"{names[likely[0]]!r} looks like the label, but {names[labels[0]]!r} comes first. "
            "Name the right one with `label_columns` (--label-columns).",
            path,
            line,
        )
    if keys[labels[0]] in ID_WORDS and not settings.label_columns:
        message = f"{names[labels[0]]!r} is no label. See `skip_columns` and `label_columns`."
        raise EmbedlabError(message, path, line)
    return labels, features


def label_names(names: Sequence[str], labels: Sequence[int]) -> list[str]:
    """A name of its own for each label column."""
    chosen = [names[place].strip() for place in labels]
    return chosen if len(set(chosen)) == len(chosen) else [f"column {p + 1}" for p in labels]
