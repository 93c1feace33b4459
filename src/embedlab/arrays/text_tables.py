"""Examples from a CSV file, or one with any other common separator."""

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np

from embedlab.arrays.examples import (
    LABEL_WORDS,
    Examples,
    choose_columns,
    label_names,
    label_text,
    unquoted,
)
from embedlab.arrays.settings import BuildSettings
from embedlab.core.errors import EmbedlabError
from embedlab.core.tables import Row, Table, column_key, filled_width, first_rows

_NUMBER = re.compile(r"\s*[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?\s*", re.IGNORECASE)
_GROUPED = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\deE])")
_MISSING = ("", "?", "-", "na", "n/a", "nan", "null", "inf")
_SAMPLE_CELLS = 50


def read_text_table(path: Path, settings: BuildSettings) -> Examples:
    table, header = _layout(path, settings)
    names = header or _unnamed(table.width)
    label_places, feature_places = choose_columns(names, settings, path, table.header_line or None)
    pick = itemgetter(*feature_places, *label_places)
    feature_names = [names[place].strip() for place in feature_places]
    count = len(feature_names)

    values, lines = array("f") if settings.dtype == "float32" else array("d"), array("q")
    labels: list[list[str]] = [[] for _ in label_places]
    decimal_comma = grouped = None
    for line, row in table.rows():
        cells = pick(row)
        joined = " ".join(cells[:count])
        try:
            if "_" in joined:  # Python alone reads 1_0 as ten
                raise ValueError
            values.fromlist(list(map(float, cells[:count])))
        except ValueError:
            values.fromlist(_numbers(table, line, cells[:count], feature_names, first=not lines))
            decimal_comma = decimal_comma or line
        if table.separator != "comma" and not grouped and (found := _GROUPED.search(joined)):
            grouped = line, found[0]
        for column, cell in zip(labels, cells[count:], strict=True):
            column.append(label_text(unquoted(cell)))
        lines.append(line)
    if decimal_comma and grouped:
        raise EmbedlabError(
            f"the point in {grouped[1]} could mark thousands, since line {decimal_comma} has a "
            "decimal comma. Save the numbers with one kind of mark, and none for thousands.",
            path,
            grouped[0],
        )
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
            numbers.append(table.number(cell))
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
    separator = max(samples, key=lambda name: _fitness(samples[name]))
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
    if not numbers:
        return any(cells[place].strip().casefold() not in _MISSING for place in features)
    # Features may be named by numbers. Then a name tells, unless it is a class further down.
    classes = {row[place].strip() for _, row in below for place in labels if place < len(row)}
    if any(column_key(cell) in LABEL_WORDS and cell.strip() not in classes for cell in cells):
        return True
    counting = ([str(start + step) for step in range(len(numbers))] for start in (0, 1))
    if len(numbers) > 2 and numbers in counting:
        message = "this row could be a header that numbers the columns. Set `header` to say."
        raise EmbedlabError(message, path, line)
    return False
