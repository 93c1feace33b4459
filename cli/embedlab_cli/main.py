"""The entry point: signals, errors and exit statuses."""

import os
import signal
import sys
from types import FrameType

import typer

from embedlab.core.errors import EmbedlabError, located
from embedlab_cli import arrays, kge, project, records, seedot, tagger, vectors
from embedlab_cli.output import show_logs

app = typer.Typer(
    help="Trained, evaluated and traceable embeddings from a knowledge graph or a tagged corpus.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(project.app)
app.add_typer(kge.app, name="kge")
app.add_typer(tagger.app, name="tagger")
app.add_typer(records.app, name="records")
app.add_typer(vectors.app, name="vectors")
app.add_typer(arrays.app, name="arrays")
app.add_typer(seedot.app, name="seedot")


def main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    show_logs()
    try:
        app(prog_name="embedlab")
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except EmbedlabError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {located(error.strerror or str(error), error.filename)}")
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind as Ctrl-C does, so that the run is marked KILLED and workers are stopped."""
    raise SystemExit(128 + number)
