"""Examples from a CSV file, or one with any other common separator."""

import math
from array import array
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np

from embedlab.arrays.examples import Examples, choose_columns, label_names
from embedlab.arrays.settings import BuildSettings
from embedlab.arrays.table_layout import find_layout, unnamed
from embedlab.core.decimals import NUMBER, Marks, as_number
from embedlab.core.delimited import Table, unquoted
from embedlab.core.errors import EmbedlabError
from embedlab.core.text import label_text


def read_text_table(path: Path, settings: BuildSettings) -> Examples:
    table, header = find_layout(path, settings)
    names = header or unnamed(table.width)
    label_places, feature_places = choose_columns(names, settings, path, table.header_line or None)
    pick = itemgetter(*feature_places, *label_places)
    feature_names = [names[place].strip() for place in feature_places]
    count = len(feature_names)

    values, lines = array("f") if settings.dtype == "float32" else array("d"), array("q")
    labels: list[list[str]] = [[] for _ in label_places]
    marks = Marks(table)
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
    columns = [_with_points(column, lines, marks) for column in labels]
    marks.check()
    features = np.frombuffer(values, settings.dtype).reshape(-1, count)
    named = dict(zip(label_names(names, label_places), columns, strict=True))
    return Examples(path, features, named, lines, feature_names if header else None).checked()


def _numbers(
    table: Table, line: int, cells: Sequence[str], names: Sequence[str], *, first: bool
) -> list[float]:
    """A row the slow way, which knows decimal commas and says what is wrong."""
    numbers = []
    for name, cell in zip(names, map(unquoted, cells), strict=True):
        if math.isnan(number := as_number(cell)):
            fault = f"{cell[:40]!r} is not a number" if cell.strip() else "it is empty"
            message = f"in {name if table.header is None else repr(name)}, {fault}."
            if first:
                message += " If this column is no feature, see `label_columns` and `skip_columns`."
            if first and table.header is None:
                message += " If this row is a header, set `header` to true."
            raise EmbedlabError(message, table.path, line) from None
        numbers.append(number)
    return numbers


def _with_points(labels: list[str], lines: Sequence[int], marks: Marks) -> list[str]:
    """A column of numbers gets decimal points for its commas."""
    if not all(map(NUMBER.fullmatch, set(labels))):
        return labels
    for line, cell in zip(lines, labels, strict=True):
        marks.note(line, cell)
    return [cell.replace(",", ".") for cell in labels]
