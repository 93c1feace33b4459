"""Opening a table with the reader for its format."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.signatures import refuse_unreadable
from embedlab.io.tables.cells import column_key
from embedlab.io.tables.delimited import open_text_table
from embedlab.io.tables.parquet import ParquetTable, is_parquet
from embedlab.io.tables.records import is_json_line, open_in_memory, open_json_lines
from embedlab.io.tables.separators import HeaderTest, choose_separator
from embedlab.io.tables.splitter import Splitter
from embedlab.io.tables.table import Table
from embedlab.io.text import read_start

JSON_OBJECTS = re.compile(r'(\[\s*)?\{\s*"')
"""How a JSON object starts, or a list of them."""
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def _never(keys: list[str]) -> bool:
    return False


def open_table(
    source: Any,
    *,
    is_header: HeaderTest = _never,
    header: bool | None = None,
    widths: Sequence[int] = (),
    separator: str | None = None,
    encoding: str = "utf-8",
    unquote: bool | None = None,
    least_width: int = 0,
    ragged: bool = False,
    skip_lines: int = 0,
    may_end_in_literals: bool = False,
    tentative: bool = False,
) -> Table:
    """Open a file, a folder of Parquet parts, a DataFrame or a list of rows as a table.

    `header` says whether there is a header. If it is None, the header is the first row whose
    `column_key`s satisfy `is_header`. Rows above a header are a title.

    The other arguments apply to delimited text. `widths` are the expected numbers of columns, the
    likeliest first, and only break ties. Up to `least_width`, empty columns count too. `unquote`
    says whether quotes between tabs, pipes or spaces are syntax. `ragged` lets rows lack their last
    cells. With `may_end_in_literals`, quotes that only the last column has, and does not need, are
    text. A `tentative` table may be dropped for another reading, so the caller that keeps it
    must call `warn_of_doubtful_title`.
    """
    if header is False:
        is_header = _never
    table: Table
    if not isinstance(source, Path):
        table = open_in_memory(source)
    elif is_parquet(source):
        return ParquetTable(source)
    elif source.is_dir():
        raise EmbedlabError("expected a file, or a folder of Parquet parts.", source)
    else:
        refuse_unreadable(source)
        if separator or not _is_json(source, encoding):
            separator = separator or choose_separator(source, encoding, widths, is_header)
            splitter = Splitter(source, encoding, separator, unquote, may_end_in_literals)
            table = open_text_table(
                splitter,
                widths,
                is_header,
                least_width=least_width,
                ragged=ragged,
                skip_lines=skip_lines,
            )
            if not tentative:
                table.warn_of_doubtful_title()
            return table.with_header(True) if header else table
        table = open_json_lines(source, encoding)
    if table.names is None and table.first_rows:
        keys = [column_key(cell) for cell in table.first_rows[0][1]]
        return table.with_header(header or is_header(keys))
    return table


def _is_json(path: Path, encoding: str) -> bool:
    """Return whether a file's first line is JSON, or its name says so and it starts that way."""
    start = read_start(path, encoding).strip()
    if JSON_OBJECTS.match(start):
        return True
    line = start.partition("\n")[0]
    is_named = path.name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES)
    return line.startswith(("{", "[")) and (is_named or is_json_line(line))


def open_mapping(
    path: Path,
    encoding: str,
    headers: tuple[str, str],
    unquote: bool | None = None,
    skip_lines: int = 0,
) -> tuple[Table, int, int]:
    """Open a table of keys and values, and return it with the indices of those two columns.

    `headers` lists, separated by spaces, the names that a header may give to the keys and to the
    values. Under such a header, the two may come in either order, and among other columns.
    """
    key_names, value_names = (names.split() for names in headers)

    def pairs(keys: Sequence[str]) -> list[tuple[int, int]]:
        key_at = [index for index, name in enumerate(keys) if name in key_names]
        value_at = [index for index, name in enumerate(keys) if name in value_names]
        return [(key, value) for key in key_at for value in value_at if key != value]

    table = open_table(
        path,
        widths=[2],
        is_header=lambda keys: bool(pairs(keys)),
        encoding=encoding,
        unquote=unquote,
        skip_lines=skip_lines,
    )
    if found := pairs(table.keys or []):
        return table, *found[0]
    if table.width != 2 and table.first_rows:
        remedy = "Keep only those two"
        if key_names and value_names:
            remedy += f", or name them `{key_names[0]}` and `{value_names[0]}` in a header"
        problem = f"expected 2 {table.description} cells, found {table.width}."
        raise table.refuse(problem, remedy + ".", line=table.first_rows[0][0])
    return table, 0, 1


def read_mapping(
    path: Path, encoding: str = "utf-8", *, headers: tuple[str, str] = ("", "")
) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the key and the value of each row of what `open_mapping` opens."""
    table, key, value = open_mapping(path, encoding, headers)
    for line, cells in table.rows():
        yield line, cells[key], cells[value]
