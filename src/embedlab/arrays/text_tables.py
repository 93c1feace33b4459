"""Examples from a CSV file, or one with any other common separator."""

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from operator import itemgetter
from pathlib import Path

import numpy as np

from embedlab.arrays.examples import (
    LABEL_WORDS,
    MISSING,
    Examples,
    choose_columns,
    label_names,
    unquoted,
)
from embedlab.arrays.settings import BuildSettings
from embedlab.core.delimited import Row, Table, column_key, filled_width, first_rows
from embedlab.core.errors import EmbedlabError
from embedlab.core.text import label_text

_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*|,\d+)?|[.,]\d+)(e[+-]?\d+)?\s*", re.IGNORECASE)
_GROUPED_BY = {
    mark: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\deE])") for mark in ".,"
}
_SAMPLE_CELLS = 50


class _Marks:
    """Where a table's numbers have points and commas. With both, one may mark thousands."""

    def __init__(self) -> None:
        self._first_line: dict[str, int] = {}
        self._grouped: dict[str, tuple[int, str]] = {}
        self._decimal_comma = False

    def note(self, line: int, numbers: str) -> None:
        if not self._decimal_comma and "," in numbers:
            self._decimal_comma = "," in _GROUPED_BY[","].sub("", numbers)
        for mark in ".,":
            if mark in numbers and mark not in self._grouped:
                self._first_line.setdefault(mark, line)
                if found := _GROUPED_BY[mark].search(numbers):
                    self._grouped[mark] = line, found[0]

    def check(self, table: Table) -> None:
        if "," in self._grouped and not self._decimal_comma:
            line, number = self._grouped[","]
            try:
                table.number(number)
            except ValueError as error:
                raise EmbedlabError(f"in {number}, {error}.", table.path, line) from None
        names = {".": "point", ",": "comma"}
        for mark, other in permutations(names):
            if mark in self._grouped and other in self._first_line:
                line, number = self._grouped[mark]
                raise EmbedlabError(
                    f"the {names[mark]} in {number} could mark thousands, since line "
                    f"{self._first_line[other]} has a decimal {names[other]}. Save the numbers "
                    "with one kind of mark, and none for thousands.",
                    table.path,
                    line,
                )


def read_text_table(path: Path, settings: BuildSettings) -> Examples:
    table, header = _layout(path, settings)
    names = header or _unnamed(table.width)
    label_places, feature_places = choose_columns(names, settings, path, table.header_line or None)
    pick = itemgetter(*feature_places, *label_places)
    feature_names = [names[place].strip() for place in feature_places]
    count = len(feature_names)

    values, lines = array("f") if settings.dtype == "float32" else array("d"), array("q")
    labels: list[list[str]] = [[] for _ in label_places]
    marks = _Marks()
    for line, row in table.rows():
        cells = pick(row)
        joined = " ".join(cells[:count])
        try:
            if "_" in joined:  # Python alone reads 1_0 as ten
                raise ValueError
            values.fromlist(list(map(float, cells[:count])))
        except ValueError:
            values.fromlist(_numbers(table, line, cells[:count], feature_names, first=not lines))
        marks.note(line, joined)
        for column, cell in zip(labels, cells[count:], strict=True):
            column.append(label_text(unquoted(cell)))
        lines.append(line)
    marks.check(table)
    features = np.frombuffer(values, settings.dtype).reshape(-1, count)
    columns = (_with_points(column, table) for column in labels)
    named = dict(zip(label_names(names, label_places), columns, strict=True))
    return Examples(path, features, named, lines, feature_names if header else None).checked()


def _unnamed(width: int) -> list[str]:
    return [f"column {place + 1}" for place in range(width)]


def _numbers(
    table: Table, line: int, cells: Sequence[str], names: Sequence[str], *, first: bool
) -> list[float]:
    """A row the slow way, which knows decimal commas and says what is wrong."""
    numbers = []
    for name, cell in zip(names, map(unquoted, cells), strict=True):
        try:
            if not _NUMBER.fullmatch(cell):
                raise ValueError(
                    f"{cell[:40]!r} is not a number" if cell.strip() else "it is empty"
                )
            numbers.append(float(cell.replace(",", ".")))  # `_Marks` judges the comma
        except ValueError as error:
            message = f"in {name if table.header is None else repr(name)}, {error}."
            if first:
                message += " If this column is no feature, see `label_columns` and `skip_columns`."
            if first and table.header is None:
                message += " If this row is a header, set `header` to true."
            raise EmbedlabError(message, table.path, line) from None
    return numbers


def _with_points(labels: list[str], table: Table) -> list[str]:
    """A column of numbers gets decimal points for its commas."""
    if not all(map(_NUMBER.fullmatch, set(labels))):
        return labels
    try:
        return [repr(table.number(cell)) if "," in cell else cell for cell in labels]
    except ValueError as error:
        raise EmbedlabError(f"among the labels, {error}.", table.path) from None


def _layout(path: Path, settings: BuildSettings) -> tuple[Table, list[str] | None]:
    """The table, and its header as written."""
    samples = first_rows(path, settings.separator, settings.encoding)
    separator = _likeliest_separator(samples)
    if not (rows := samples[separator]):
        raise EmbedlabError("there are no examples.", path)
    widths = Counter(filled_width(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    if width < 2:
        raise EmbedlabError("expected a table with columns of labels and of numbers.", path)
    table = Table(path, settings.encoding, separator, width)
    top = next(index for index, (_, cells) in enumerate(rows) if filled_width(cells) >= width)
    line, cells = rows[top]
    cells = [*map(unquoted, cells[: filled_width(cells)])]
    if not _is_header(cells, rows[top + 1 :], settings, path, line):
        return table, None
    if any(filled_width(above) > 1 and _NUMBER.fullmatch(above[1]) for _, above in rows[:top]):
        raise EmbedlabError("there are numbers above this header.", path, line)
    keys = [column_key(cell) for cell in cells]
    return replace(table, width=len(cells), header=keys, header_line=line), cells


def _likeliest_separator(samples: dict[str, list[Row]]) -> str:
    """Labels and numbers hold spaces and commas, as in `class 1` and 1,5, so those come last."""
    for name in ("tab", "semicolon", "pipe"):
        rows = samples.get(name, [])
        if 2 * sum(_sets_numbers_apart(cells[:_SAMPLE_CELLS]) for _, cells in rows) > len(rows):
            return name
    return max(samples, key=lambda name: _fitness(samples[name]))


def _sets_numbers_apart(cells: list[str]) -> bool:
    """Whether some of several cells is a number, and none is a run of numbers."""
    words = (unquoted(cell).split() for cell in cells)
    counts = {len(part) for part in words if part and all(map(_NUMBER.fullmatch, part))}
    return filled_width(cells) > 1 and counts == {1}


def _fitness(rows: list[Row]) -> float:
    """How like a table of numbers the rows are, split this way. Ties go to the likelier mark."""
    shares = (
        sum(bool(_NUMBER.fullmatch(cell)) for cell in cells[:width]) / width + 1
        for _, cells in rows
        if (width := filled_width(cells[:_SAMPLE_CELLS])) > 1
    )
    return sum(shares)


def _is_header(
    cells: list[str], below: list[Row], settings: BuildSettings, path: Path, line: int
) -> bool:
    if settings.header is not None:
        return settings.header
    if settings.names_columns():
        return True
    labels, features = choose_columns(_unnamed(len(cells)), settings, path, line)
    numbers = [cells[place].strip() for place in features if _NUMBER.fullmatch(cells[place])]
    others = [row for _, row in below if [*map(unquoted, row[: len(cells)])] != cells]
    classes = {
        unquoted(cell).strip() for row in others for i, cell in enumerate(row) if i in labels
    }
    if not numbers:
        named = any(cells[place].strip().casefold() not in MISSING for place in features)
        return named and not all(cells[place].strip() in classes - {""} for place in labels)
    # Features may be named by numbers. Then a name tells, unless it is a class further down.
    if any(column_key(cell) in LABEL_WORDS and cell.strip() not in classes for cell in cells):
        return True
    if _counts_up(numbers) or _counts_up([cell.strip() for cell in cells]):
        message = "this row could be a header that numbers the columns. Set `header` to say."
        raise EmbedlabError(message, path, line)
    return False


def _counts_up(cells: list[str]) -> bool:
    counting = ([str(start + step) for step in range(len(cells))] for start in (0, 1))
    return len(cells) > 2 and cells in counting
