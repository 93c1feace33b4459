"""Print results to standard output, and logs to standard error."""

import io
import json
import logging
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from embedlab.io.spreadsheets import as_cell, write_rows
from embedlab.jobs.runtime.call import Result

RowStyle = Literal["table", "csv", "tsv", "json"]

_MAX_WRAPPED_ROWS = 1000
"""Rich can wrap cells to fit a terminal, but it takes kilobytes and a millisecond per row."""


class Spread(NamedTuple):
    """A score over several seeds, which a table shows among its numbers."""

    mean: float
    deviation: float


def show_logs() -> None:
    """Send embedlab's log messages of level INFO and above to standard error."""
    logger = logging.getLogger("embedlab")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Look up the stream on every call, since a progress bar may have replaced it.
        print(printable_lines(prefix + record.getMessage()), file=sys.stderr)


def print_result(result: Result, *, as_json: bool) -> None:
    """Print a job's tables, metrics, output paths and run id, as text or as one JSON object."""
    if as_json:
        summary = {"metrics": result.metrics, "outputs": result.outputs, "run_id": result.run_id}
        profile = {"profile": result.profile.as_json()} if result.profile else {}
        entry = {"entry": result.entry} if result.entry else {}
        print(json.dumps(summary | result.tables | profile | entry))
        return
    if result.preface:
        print(printable_lines(result.preface), end="\n\n")
    for rows in result.tables.values():
        print_table(rows)
        if rows and result.metrics:
            print()
    lines: dict[str, Any] = {**result.metrics, **result.outputs}
    if result.run_id:
        lines["run"] = result.run_id
    width = max(map(len, lines), default=0)
    for name, value in lines.items():
        print(f"{name:{width}}  {format_value(value)}")
    if result.postscript:
        print(f"\n{printable_lines(result.postscript)}")


def print_rows(rows: Sequence[Mapping[str, Any]], style: RowStyle) -> None:
    """Print rows as an aligned table, CSV, TSV or JSON."""
    if style == "json":
        print(json.dumps(rows))
    elif not rows:
        print("There are no answers.", file=sys.stderr)
    elif style == "table":
        print_table(rows)
    else:
        columns = list(dict.fromkeys(key for row in rows for key in row))
        cells = [{key: row.get(key) for key in columns} for row in rows]
        if style == "csv":
            _print_csv(columns, cells)
        else:
            _print_tsv(columns, cells)


def _print_csv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Print CSV for spreadsheets, escaping any text that they would run as a formula."""
    sheet = io.StringIO()
    write_rows(sheet, columns, rows)
    print_text(sheet.getvalue().replace("\r\n", "\n") if sys.stdout.isatty() else sheet.getvalue())


def _print_tsv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Print TSV for shell pipelines, without quoting."""
    for cells in [columns, *(row.values() for row in rows)]:
        print(
            "\t".join(
                "" if cell is None else _escape_controls(str(as_cell(cell))) for cell in cells
            )
        )


def print_text(text: str) -> None:
    """Print text as UTF-8 in any locale. Control characters are escaped only on a terminal."""
    if sys.stdout.isatty():
        text = printable_lines(text)
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def print_line(text: str, lead: str = "") -> None:
    """Print one line after the prefix `lead`. On a terminal, wrap it with a hanging indent."""
    text = _escape_controls(text)
    if lead and sys.stdout.isatty():
        room = max(shutil.get_terminal_size().columns - len(lead), 40)
        parts = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * len(lead)}".join(parts)
    print(lead + text)


def print_table(rows: Sequence[Mapping[str, Any]], absent: str = "*") -> None:
    """Print aligned columns, with numbers right-aligned and `absent` in place of None.

    A column that is None in every row is left out. A row's `explanation` is printed under it, in
    place of the lists that it puts into words.
    """
    from rich.cells import cell_len

    if not rows:
        return
    samples = {name: value for row in rows for name, value in row.items() if value is not None}
    names = [name for name in rows[0] if name in samples]
    is_explained = "explanation" in names
    if is_explained:
        names = [n for n in names if n != "explanation" and not isinstance(samples[n], list)]
    if not names:
        return
    numeric = [_is_number(samples[name]) for name in names]

    def lines() -> Iterator[list[str]]:
        yield [format_value(name) for name in names]
        for row in rows:
            yield [format_value(absent if row[name] is None else row[name]) for name in names]

    widths = [0] * len(names)
    for cells in lines():
        widths = [max(width, cell_len(cell)) for width, cell in zip(widths, cells, strict=True)]
    too_wide = sum(widths) + 2 * (len(names) - 1) > shutil.get_terminal_size().columns
    if sys.stdout.isatty() and too_wide and len(rows) <= _MAX_WRAPPED_ROWS and not is_explained:
        header, *body = lines()
        _print_wrapped_table(header, body, numeric)
        return
    for row, cells in zip([None, *rows], lines(), strict=True):
        padded = []
        for cell, width, is_numeric in zip(cells, widths, numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(padding + cell if is_numeric else cell + padding)
        print("  ".join(padded))
        if row and is_explained:
            print(textwrap.indent(printable_lines(row["explanation"]), "    "))


def _print_wrapped_table(header: list[str], body: list[list[str]], numeric: list[bool]) -> None:
    """Print a table with rich, which wraps its cells to fit the terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for title, is_numeric in zip(header, numeric, strict=True):
        table.add_column(Text(title), justify="right" if is_numeric else "left", overflow="fold")
    for cells in body:
        table.add_row(*map(Text, cells))
    Console().print(table)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Spread) and not isinstance(value, bool)


def format_value(value: Any) -> str:
    """Format a value for people to read, with rounded floats and thousands separators."""
    if isinstance(value, Spread):
        return f"{value.mean:.4f} ± {value.deviation:.4f}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        if 0 < abs(value) < 0.001:
            return f"{value:.1e}"
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
    if isinstance(value, int):
        return f"{value:,}"
    return _escape_controls(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def printable_lines(text: str) -> str:
    """Escape the control characters in `text`, except for its line breaks."""
    return "\n".join(map(_escape_controls, text.split("\n")))


def _escape_controls(text: str) -> str:
    """Escape control characters, so that a label cannot control the terminal or break a row."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
