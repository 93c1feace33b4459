"""Results on standard output; progress and logs on standard error."""

import io
import json
import logging
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from embedlab.core.reporter import Reporter
from embedlab.core.sheets import write_rows
from embedlab.jobs.call import Result

LINE_SECONDS = 10.0


def show_logs() -> None:
    logger = logging.getLogger("embedlab")
    logger.handlers, logger.propagate = [_StandardError()], False
    logger.setLevel(logging.INFO)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)  # a bar may have replaced the stream


def print_result(result: Result, *, as_json: bool) -> None:
    if as_json:
        summary = {"metrics": result.metrics, "outputs": result.outputs, "run_id": result.run_id}
        print(json.dumps(summary | result.tables))
        return
    for rows in result.tables.values():
        print_table(rows)
    facts = {
        **result.metrics,
        **result.outputs,
        **({"run": result.run_id} if result.run_id else {}),
    }
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        print(f"{name:{width}}  {_shown(value)}")


def print_rows(rows: Sequence[Mapping[str, Any]], style: Literal["table", "tsv", "json"]) -> None:
    if style == "json":
        print(json.dumps(rows))
    elif not rows:
        print("There are no answers.", file=sys.stderr)
    elif style == "tsv":
        for cells in [list(rows[0]), *(row.values() for row in rows)]:
            print("\t".join("" if cell is None else _printable(str(cell)) for cell in cells))
    else:
        print_table(rows)


def print_text(text: str) -> None:
    """Exact UTF-8 in any locale, but with control characters spelled out on a terminal."""
    if sys.stdout.isatty():
        text = "\n".join(map(_printable, text.split("\n")))
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def print_line(text: str, lead: str = "") -> None:
    """On a terminal, text after a `lead` wraps under itself."""
    text = _printable(text)
    if lead and sys.stdout.isatty():
        room = max(shutil.get_terminal_size().columns - len(lead), 40)
        parts = textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * len(lead)}".join(parts)
    print(lead + text)


def print_csv(rows: Sequence[Mapping[str, Any]]) -> None:
    """A column for each key of any row. Lists, mappings and truth values are written as JSON."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    sheet = io.StringIO()
    cells = ({key: _csv_cell(row.get(key)) for key in columns} for row in rows)
    write_rows(sheet, columns, cells)
    print_text(sheet.getvalue().replace("\r\n", "\n") if sys.stdout.isatty() else sheet.getvalue())


def _csv_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict | bool) else value


def print_table(rows: Sequence[Mapping[str, Any]], absent: str = "*") -> None:
    """`absent` is shown for None."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    filled = {name: value for row in rows for name, value in row.items() if value is not None}
    if not (names := [name for row in rows[:1] for name in row if name in filled]):
        return
    table = Table(box=None, pad_edge=False)
    for name in names:
        number = isinstance(filled[name], int | float) and not isinstance(filled[name], bool)
        table.add_column(Text(_shown(name)), justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_shown(absent if row[name] is None else row[name])) for name in names))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4f}"
    if isinstance(value, int):
        return f"{value:,}"
    return _printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _printable(text: str) -> str:
    """A label's control characters must neither drive the terminal nor break a row."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


@contextmanager
def progress_display() -> Iterator[Reporter]:
    """A bar on a terminal; elsewhere, a line now and then."""
    display = _Bar() if sys.stderr.isatty() else _Lines()
    try:
        yield display
    finally:
        display.close()


class _Lines:
    def __init__(self) -> None:
        self._epoch = ""
        self._latest: dict[str, float] = {}
        self._printed_at = time.monotonic()

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        epoch = f"epoch {step}"
        self._latest = (self._latest if epoch == self._epoch else {}) | dict(values)
        self._epoch = epoch

    def progress(self, task: str, done: int, total: int) -> None:
        if time.monotonic() - self._printed_at >= LINE_SECONDS:
            print(f"{task} {done / max(total, 1):.0%}  {self._summary()}".strip(), file=sys.stderr)
            self._printed_at = time.monotonic()

    def close(self) -> None:
        """Lines leave nothing to clear."""

    def _summary(self) -> str:
        values = (f"{name} {_shown(value)}" for name, value in list(self._latest.items())[:3])
        return "  ".join([self._epoch, *values])


class _Bar(_Lines):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._bar = progress.Progress(
            *progress.Progress.get_default_columns(),
            progress.TextColumn("{task.fields[summary]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", summary="")

    def progress(self, task: str, done: int, total: int) -> None:
        self._bar.update(
            self._task, description=task, completed=done, total=total, summary=self._summary()
        )
        self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
