"""The entry point, which assembles the commands and handles signals, errors and exit statuses."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Annotated, Any

import typer

from embedlab.errors import EmbedlabError, explaining_shortage, located
from embedlab.project.root import STATE, has_journals
from embedlab_cli import arrays, kge, project, records, runs, seedot, store, tagger, vectors
from embedlab_cli.output import printable_lines, show_logs


def _recover_runs(*_: Any, **__: Any) -> None:
    """After a command, close the runs of killed jobs and deliver those that are waiting.

    Jobs also do this when they start.
    """
    with suppress(OSError):  # The project may be read-only for this user.
        if has_journals():
            from embedlab.jobs.runtime.recovery import deliver_pending_runs

            deliver_pending_runs(wait_for_server=False)


app = typer.Typer(
    help="Train, evaluate and export embeddings from a knowledge graph or a tagged corpus.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    result_callback=_recover_runs,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"embedlab {metadata.version('embedlab')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.add_typer(project.app)
runs.app.add_typer(store.app)
app.add_typer(runs.app, name="runs")
app.add_typer(kge.app, name="kge")
app.add_typer(tagger.app, name="tagger")
app.add_typer(records.app, name="records")
app.add_typer(vectors.app, name="vectors")
app.add_typer(arrays.app, name="arrays")
app.add_typer(seedot.app, name="seedot")


def main() -> None:
    """Run the command line, and turn expected errors into a one-line message and status 1."""
    signal.signal(signal.SIGTERM, _exit_on_signal)
    # Under nohup, SIGHUP is ignored and must stay ignored.
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _exit_on_signal)
    sys.unraisablehook = _resend_swallowed_signal
    # Garbage collection over PyTorch's million objects costs a second on import and again on exit.
    gc.set_threshold(2000, 20, 100)
    atexit.register(gc.freeze)
    show_logs()
    _exit_quietly_on_closed_pipe()
    try:
        with explaining_shortage():
            app(prog_name="embedlab")
    except EmbedlabError as error:
        _fail(str(error))
    except OSError as error:
        _fail(_os_error_message(error))
    except BaseException as error:  # This is a usage error, Ctrl-C or a bug in embedlab.
        succeeded = isinstance(error, SystemExit) and not error.code
        advice = None if succeeded else _recovery_advice()
        if advice:
            print(printable_lines(advice), file=sys.stderr)
        raise


def _os_error_message(error: OSError) -> str:
    message = error.strerror or str(error)
    if error.errno in (errno.EACCES, errno.EROFS) and STATE in Path(str(error.filename)).parts:
        message += (
            ". embedlab keeps its runs in the project, or else in the working folder. Run it from "
            "a folder that you can write to."
        )
    return located(message, error.filename)


def _fail(message: str) -> None:
    lines = [f"error: {message}"]
    if advice := _recovery_advice():
        lines.append(advice)
    sys.exit(printable_lines("\n".join(lines)))


def _recovery_advice() -> str | None:
    """Return advice on restoring the previous output of a DVC stage that failed, if any."""
    from embedlab.project.stage import recovery_advice  # `--help` does not need this.

    return recovery_advice()


class _StdoutPipe(io.FileIO):
    """Standard output that exits with status 0 if its reader closes the pipe, as `head` does.

    Typer and rich would each turn that error into status 1. It is caught here, and not globally,
    because any other broken pipe is a real failure.
    """

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            raise SystemExit(0) from None


def _exit_quietly_on_closed_pipe() -> None:
    out = sys.__stdout__
    if out is not None and out is sys.stdout and not out.isatty():
        pipe = io.BufferedWriter(_StdoutPipe(out.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(pipe, out.encoding, out.errors, line_buffering=True)


def _exit_on_signal(number: int, frame: FrameType | None) -> None:
    """Unwind as Ctrl-C does, so that the run is marked KILLED and workers are stopped."""
    raise SystemExit(128 + number)


def _resend_swallowed_signal(unraisable: Any) -> None:
    """Send a stop signal again if its exception was swallowed.

    Python discards an exception that is raised inside a finaliser or a callback from C.
    """
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    elif isinstance(unraisable.exc_value, SystemExit) and unraisable.exc_value.code:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(unraisable)
