"""Open a table of facts, and decide whether its first row is a header or a fact."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.decimals import NUMBER
from embedlab.io.tables import Table, column_key, open_table
from embedlab.kge.data.readers.column_values import (
    MAX_ROWS,
    SAMPLE_ROWS,
    Column,
    first_columns,
    isolated_rows,
)
from embedlab.kge.data.readers.headers import named_parts, names_all_parts, names_two_parts
from embedlab.kge.data.readers.settings import ReaderSettings

_MADE_UP_NAME = re.compile(r"(v|x|c|col|column|field|unnamed)?_?(\d+)")
"""pandas, R, Spark and spreadsheets name columns like this when they have no names."""
_ENOUGH_ROWS = 5


def open_facts(source: Any, settings: ReaderSettings, skip_lines: int = 0) -> Table:
    """Open a file or an object in memory as a table, with its header if it has one."""
    listed = settings.columns if isinstance(settings.columns, list) else None
    opened = partial(
        open_table,
        source,
        widths=[len(listed)] if listed else [3, 4, 2],
        least_width=len(listed or ()),
        separator=settings.separator,
        encoding=settings.encoding,
        unquote=settings.unquote,
        skip_lines=skip_lines,
        may_end_in_literals=not settings.pairs,
        tentative=True,
    )
    if wanted := {column_key(name) for name in settings.column_names()}:
        table = opened(is_header=lambda keys: wanted <= set(keys), widths=[])
        return table.with_header(True)
    if settings.header is False:
        return opened(header=False)
    table = opened(is_header=names_all_parts)
    if table.names is None:
        # Far down a file, a row such as `subject, is, object` is data.
        with suppress(EmbedlabError):
            table = opened(is_header=names_two_parts)
    if settings.header or not (isinstance(source, Path) or table.names):
        return table.with_header(bool(settings.header))
    if table.names is None:
        return table.with_header(_starts_with_unknown_header(table))
    if table.header_line and _header_is_a_fact(table):
        return opened(header=False)
    return table


def _header_is_a_fact(table: Table) -> bool:
    """Return whether a row with the words of a header is a fact, such as `head, antonym, tail`."""
    names = [name.strip() for name in table.names or []]
    parts = {part: columns[0] for part, columns in named_parts(table.keys or []).items()}
    if table.width > 4 or "head" not in parts or "tail" not in parts:
        return False
    columns = first_columns(table)
    if any(_stands_above_numbers(*pair) for pair in zip(names, columns, strict=True)):
        return False
    head, tail = parts["head"], parts["tail"]
    ends_recur = [columns[head].has(names[i]) or columns[tail].has(names[i]) for i in (head, tail)]
    others = [index for index in range(table.width) if index not in (head, tail) and names[index]]
    if not others:
        return names[head][-1].isdigit() and any(ends_recur)
    relation = parts.get("relation", others[0])
    is_named = "relation" in parts and names_all_parts(table.keys or [])
    if NUMBER.fullmatch(names[relation]):
        return True
    if not is_named and len(columns[0].cells) == SAMPLE_ROWS:
        columns = first_columns(table, MAX_ROWS)
    if columns[relation].has(names[relation]):
        if not is_named or (names[head][-1].isdigit() and any(ends_recur)):
            return True
        is_doubtful = tail < head
    else:
        # People write a header's names in one style, and in the order of the fact.
        differs_in_case = names[relation][:1].isupper() != names[head][:1].isupper()
        is_doubtful = not is_named and table.width == 3 and (tail < head or differs_in_case)
    if is_doubtful:
        raise _header_or_fact(table.with_header(False))
    return False


def _starts_with_unknown_header(table: Table) -> bool:
    """Return whether the first row names the columns in its own words. Refuse if it only may."""
    if len(table.first_rows) < 2:
        return False
    names = [cell.strip() for cell in table.first_rows[0][1]]
    columns = first_columns(table)
    below = [Column(column.cells[1:]) for column in columns]
    if _are_made_up(names) and not any(map(Column.has, below, names)):
        return not all(column.is_numeric for column in below[:3]) or not names[-1].isdigit()
    if any(NUMBER.fullmatch(name) for name in names) or not any(names):
        return False
    if not column_key(names[0]) and below[0].numbers_the_rows:
        return True
    if len(table.first_rows) < _ENOUGH_ROWS or not isolated_rows(columns)[0]:
        return False
    above_numbers = list(map(_stands_above_numbers, names, below))
    if all(above_numbers) or above_numbers[-1]:
        return True
    if any(character.isdigit() for character in "".join(names)):
        return False
    isolated = isolated_rows(first_columns(table, MAX_ROWS))
    if isolated[0] and (isolated[1:].mean() < 0.1 or any(above_numbers)):
        raise _header_or_fact(table)
    return False


def _stands_above_numbers(name: str, below: Column) -> bool:
    has_letters = any(character.isalpha() for character in name) and not NUMBER.fullmatch(name)
    return has_letters and (below.is_numeric or below.is_time)


def _are_made_up(names: list[str]) -> bool:
    """Return whether the names only count the columns: `0,1,2` or `V1,V2,V3`."""
    matches = [_MADE_UP_NAME.fullmatch(column_key(name)) for name in names if name]
    numbers = [match and match[2] for match in matches]
    return any(numbers == [str(first + i) for i in range(len(numbers))] for first in (0, 1))


def _header_or_fact(table: Table) -> EmbedlabError:
    return table.refuse(
        "the first row could be a header or a fact.",
        "If it is a header, set `header: true`. If it is a fact, set `header: false`.",
        line=table.first_rows[0][0],
    )
