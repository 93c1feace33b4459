"""What every table offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import text_array
from embedlab.io.profile import Profile
from embedlab.io.tables.cells import Mask, as_text, column_key
from embedlab.io.text import SAMPLE_CHARACTERS, SAMPLE_LINES

Row = tuple[int, list[str]]
"""A row's line number, counted from 1, and its cells. Where there are no lines, rows count."""

BLOCK_ROWS = 2**16
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 3, 12, 30


@dataclass(frozen=True)
class Block:
    """Some consecutive rows of a table, as Arrow columns."""

    lines: NDArray[np.int64]
    columns: list[Any]
    """The columns with the types that the file gave them."""

    @classmethod
    def from_rows(cls, rows: Sequence[Row]) -> "Block":
        """Build a block from one or more rows of equal width."""
        lines, cells = zip(*rows, strict=True)
        return cls(np.array(lines), [text_array(column) for column in zip(*cells, strict=True)])

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, index: int) -> Any:
        """Return a column as an Arrow array of large strings, without nulls."""
        return as_text(self.columns[index])

    def select(self, rows: Mask) -> "Block":
        """Return the rows for which the mask `rows` is true."""
        if rows.all():
            return self
        return Block(self.lines[rows], [column.filter(rows) for column in self.columns])

    def rows(self) -> Iterator[Row]:
        """Yield the rows as text. They are converted a few at a time, as they are asked for."""
        for start in range(0, len(self), SAMPLE_LINES):
            part = slice(start, start + SAMPLE_LINES)
            columns = [as_text(column[part]).to_pylist() for column in self.columns]
            cells = map(list, zip(*columns, strict=True))
            yield from zip(self.lines[part].tolist(), cells, strict=True)


class Table(ABC):
    """Rows of equal width, which can be read any number of times."""

    path: Path
    width: int
    description: str
    """The format, such as `tab-separated` or `Parquet`."""
    names: list[str] | None = None
    """The header as it is written. The index column of pandas or R has an empty name."""
    header_line: int = 0
    separator: str | None = None
    """The name of a text table's separator."""
    comments: Sequence[str] = ()
    """The comment lines and titles above the first row."""

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yield the data rows, each of `width` cells."""

    def blocks(self) -> Iterator[Block]:
        """Yield the same rows as `rows` does, in blocks that are never empty."""
        rows = self.rows()
        while some := list(islice(rows, BLOCK_ROWS)):
            yield Block.from_rows(some)

    def all_rows(self) -> Iterator[Row]:
        """Yield every row of a text file unchecked, with no cells for a blank one."""
        return self.rows()

    def with_header(self, present: bool) -> "Table":
        """Return this table with its first row taken as a header, or as data.

        A format that stores its columns' names apart from its rows is returned as it is.
        """
        return self

    @property
    def keys(self) -> list[str] | None:
        """The `column_key` of each name."""
        return None if self.names is None else [column_key(name) for name in self.names]

    @cached_property
    def first_rows(self) -> list[Row]:
        """The first data rows, from which callers decide what the columns mean."""
        return sample(self.rows())

    def whole_columns(self, *indices: int) -> list[Any]:
        """Return the line numbers of all rows, and then the chosen columns as text."""
        empty = (np.empty(0, np.int64), *[text_array([])] * len(indices))
        read = [(block.lines, *map(block.column, indices)) for block in self.blocks()]
        lines, *columns = zip(empty, *read, strict=True)
        return [np.concatenate(lines), *map(pa.concat_arrays, columns)]

    def warn_of_doubtful_title(self) -> None:  # noqa: B027
        """Make sure that no data is skipped in silence for standing above a header."""

    def record(self, profile: Profile, roles: Iterable[str]) -> None:
        """Add the format, the columns' roles and the skipped lines to `profile`, after reading."""
        profile.read_as(self.path, f"{self.description}: {', '.join(roles)}")

    def refuse(
        self,
        problem: str,
        remedy: str,
        roles: Sequence[str] | None = None,
        line: int | None = None,
    ) -> EmbedlabError:
        """Return an error that shows the first rows as they were understood, under `roles`."""
        headings = roles or self.names or [f"column {index + 1}" for index in range(self.width)]
        shown = shown_rows(headings, [cells for _, cells in self.first_rows])
        lines = [f"{problem} The first rows were read as:", *shown, remedy]
        return EmbedlabError("\n".join(lines), self.path, line)


def sample(rows: Iterable[Row]) -> list[Row]:
    """Return the first rows, and fewer of them if they are very long."""
    found, size = [], 0
    for row in islice(rows, SAMPLE_LINES):
        found.append(row)
        size += sum(map(len, row[1])) + len(row[1])
        if size >= SAMPLE_CHARACTERS:
            break
    return found


def shown_rows(headings: Sequence[str], rows: list[list[str]]) -> Iterator[str]:
    """Lay out the first rows under headings, shortened, and with control characters escaped."""
    rows = [list(headings), *rows[:_SHOWN_ROWS]]
    shown = [[_shortened(cell) for cell in row[:_SHOWN_COLUMNS]] for row in rows]
    widths = [
        max(len(row[i]) for row in shown if i < len(row)) for i in range(max(map(len, shown)))
    ]
    for row, cells in zip(rows, shown, strict=True):
        text = " | ".join(map(str.ljust, cells, widths))
        yield f"  {text}{' | ...' if len(row) > len(cells) else ''}".rstrip()


def _shortened(cell: str) -> str:
    if len(cell) > _SHOWN_CHARACTERS:
        cell = cell[: _SHOWN_CHARACTERS - 3] + "..."
    return cell if cell.isprintable() else repr(cell)[1:-1]
