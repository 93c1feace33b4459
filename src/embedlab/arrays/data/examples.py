"""The examples of one input file, before their labels are encoded and they are split."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.errors import EmbedlabError, located

MISSING = frozenset(("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "inf"))
"""Tables use these spellings, in lower case here, for a missing value."""


@dataclass(frozen=True)
class Examples:
    """The features, labels and id columns that were read from one file."""

    path: Path
    features: NDArray[Any]
    """The features, [examples, features]."""
    labels: dict[str, list[str]]
    """Each label column's cells as text, by its name. Numbers have decimal points."""
    lines: Sequence[int] | None = None
    """Each example's line number, if the file is text."""
    feature_names: list[str] | None = None
    names: Sequence[str] | None = None
    """Each example's name, such as a vector's word. If given, its hash decides the split."""
    has_header: bool = True
    """Whether the file names its columns. If not, they are called `column 3` and so on."""
    ids: dict[str, list[str]] = field(default_factory=dict)
    """The cells of each id column, by its name. Ids are not features."""
    group: list[str] | None = None
    """The cells of the column that the setting `group` names."""
    keep_columns: Collection[int] = ()
    """The indices of the features that the setting `keep_columns` exempts from id checks."""

    def locate(self, index: int, message: str) -> str:
        """Return `message` with the file and line, or row, of the example `index` in front."""
        if self.lines is None:
            return located(f"row {index} (counted from 0): {message}", self.path)
        return located(message, self.path, self.lines[index])

    def take(self, rows: NDArray[np.bool_]) -> "Examples":
        """Return the examples that the mask `rows` marks. They must be named vectors."""
        assert self.lines and self.names
        labels = {name: list(compress(cells, rows)) for name, cells in self.labels.items()}
        lines, names = list(compress(self.lines, rows)), list(compress(self.names, rows))
        return replace(self, features=self.features[rows], labels=labels, lines=lines, names=names)

    def feature_name(self, index: int) -> str:
        """Return what to call the feature `index` in a message."""
        if not self.feature_names:
            return f"feature {index + 1}"
        name = self.feature_names[index]
        return f"feature {name!r}" if self.has_header else name

    def validated(self, dtype: str | None) -> "Examples":
        """Check that there are examples, with features that are finite in `dtype`. Return self."""
        if not len(self.features):
            raise EmbedlabError("there are no examples.", self.path)
        dtype = dtype or "float32"
        with np.errstate(over="ignore"):
            finite = np.isfinite(self.features.astype(dtype, copy=False))
        if not finite.all():
            row, column = map(int, np.unravel_index(finite.argmin(), finite.shape))
            name = self.feature_name(column)
            message = f"{name} is missing or not a finite {dtype} number."
            raise EmbedlabError(self.locate(row, message))
        return self
