"""Show a job's progress on standard error."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from embedlab.reporter import Reporter
from embedlab_cli.output import format_value

LINE_SECONDS = 10.0
"""The interval between progress lines when standard error is not a terminal."""


@contextmanager
def progress_display() -> Iterator[Reporter]:
    """Yield a reporter that draws a bar on a terminal, and prints periodic lines elsewhere."""
    display = _ProgressBar() if sys.stderr.isatty() else _ProgressLines()
    try:
        yield display
    finally:
        display.close()


class _ProgressLines:
    """A `Reporter` that prints progress and the epoch's metrics as plain lines, for log files."""

    def __init__(self) -> None:
        self._epoch = ""
        self._latest: dict[str, float] = {}
        self._printed_at = time.monotonic()
        self._position = "", 0

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        epoch = f"epoch {step}"
        if epoch != self._epoch:
            self._epoch = epoch
            self._latest = {}
        self._latest.update(values)

    def progress(self, task: str, done: int, total: int) -> None:
        earlier_task, earlier_done = self._position
        if task == earlier_task and done < earlier_done:  # A search has begun its next training.
            self._epoch, self._latest = "", {}
        self._position = task, done
        self._show(task, done, total)

    def _show(self, task: str, done: int, total: int) -> None:
        if time.monotonic() - self._printed_at >= LINE_SECONDS:
            print(f"{task} {done / max(total, 1):.0%}  {self._summary()}".strip(), file=sys.stderr)
            self._printed_at = time.monotonic()

    def close(self) -> None:
        """Do nothing, since printed lines need no clearing."""

    def _summary(self) -> str:
        values = (f"{name} {format_value(value)}" for name, value in list(self._latest.items())[:3])
        return "  ".join([self._epoch, *values])


class _ProgressBar(_ProgressLines):
    """A `Reporter` that draws a progress bar, and removes it when the job ends."""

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

    def _show(self, task: str, done: int, total: int) -> None:
        self._bar.update(
            self._task, description=task, completed=done, total=total, summary=self._summary()
        )
        self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
