"""Examples from a CSV file, or one with any other common separator."""

import re
from array import array
from collections.abc import Sequence
from itertools import permutations
from operator import itemgetter
from pathlib import Path

import numpy as np

from embedlab.arrays.examples import Examples, choose_columns, label_names
from embedlab.arrays.settings import BuildSettings
from embedlab.arrays.table_layout import NUMBER, find_layout, unnamed
from embedlab.core.delimited import Table, unquoted
from embedlab.core.errors import EmbedlabError
from embedlab.core.text import label_text

_GROUPED_BY = {
    mark: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\deE])") for mark in ".,"
}


class _Marks:
    """Where a table's numbers have points and commas. With both, one may mark thousands."""

    def __init__(self) -> None:
        self._first_line: dict[str, int] = {}
        self._grouped: dict[str, tuple[int, str]] = {}
        self._decimal: set[str] = set()

    def note(self, line: int, numbers: str) -> None:
        for mark in ".,":
            if mark not in numbers or (mark in self._decimal and mark in self._grouped):
                continue
            self._first_line.setdefault(mark, line)
            if mark not in self._decimal and mark in _GROUPED_BY[mark].sub("", numbers):
                self._decimal.add(mark)
            if mark not in self._grouped and (found := _GROUPED_BY[mark].search(numbers)):
                self._grouped[mark] = line, found[0]

    def check(self, table: Table) -> None:
        names = {".": "point", ",": "comma"}
        # Semicolons go with decimal commas, and all other separators with points.
        foreign = "." if table.separator == "semicolon" else ","
        if foreign in self._grouped and foreign not in self._decimal and len(self._first_line) == 1:
            line, number = self._grouped[foreign]
            message = (
                f"in {number}, the {names[foreign]} could mark decimals or thousands. Save the "
                "numbers without marks for thousands, or with decimal points between commas."
            )
            raise EmbedlabError(message, table.path, line)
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
    table, header = find_layout(path, settings)
    names = header or unnamed(table.width)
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


def _numbers(
    table: Table, line: int, cells: Sequence[str], names: Sequence[str], *, first: bool
) -> list[float]:
    """A row the slow way, which knows decimal commas and says what is wrong."""
    numbers = []
    for name, cell in zip(names, map(unquoted, cells), strict=True):
        try:
            if not NUMBER.fullmatch(cell):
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
    if not all(map(NUMBER.fullmatch, set(labels))):
        return labels
    try:
        return [repr(table.number(cell)) if "," in cell else cell for cell in labels]
    except ValueError as error:
        raise EmbedlabError(f"among the labels, {error}.", table.path) from None
