"""`embedlab kge`: knowledge-graph embeddings."""

from pathlib import Path
from typing import Annotated

import typer

from embedlab.jobs.call import Result
from embedlab.kge.settings import PrepareSettings
from embedlab_cli.command import Out, Request, job_command

app = typer.Typer(help="Knowledge-graph embeddings.", no_args_is_help=True)


@job_command(app, PrepareSettings, section="graphs", flags=["encoding", "holdout_relations"])
def prepare(
    request: Request[PrepareSettings],
    source: Annotated[Path | None, typer.Argument(help="A file, or a folder of files.")] = None,
    *,
    out: Out,
) -> Result:
    """Turn triples or a table into a graph with train, valid and test splits."""
    from embedlab.jobs.kge import prepare

    return prepare(request.input("path", source), out, request.settings, request.call)
