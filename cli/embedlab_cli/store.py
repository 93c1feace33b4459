"""The `embedlab runs` commands that change a store: `promote` and `clean`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from embedlab.jobs.promotion.settings import PromoteSettings
from embedlab.jobs.runtime.call import Result
from embedlab_cli.command import MODEL_HELP, AsJson, Request, job_command
from embedlab_cli.output import print_line, print_result, print_table, print_text

app = typer.Typer()


@job_command(
    app,
    PromoteSettings,
    section=None,
    flags=[
        "to",
        "tolerance",
        "dry_run",
        "force",
        "sample_candidates",
        "sample_queries",
        "model_class",
    ],
)
def promote(
    request: Request[PromoteSettings],
    model: Annotated[Path, typer.Argument(help=MODEL_HELP)],
    data: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="Compare on the test split of this graph or corpus. The default is the data that "
            "the model was trained on.",
        ),
    ] = None,
    style: Annotated[
        Literal["table", "markdown"], typer.Option("--format", help="Print in this format.")
    ] = "table",
) -> None:
    """Move a registry alias to a model, unless it is worse than the alias's present holder.

    Both are scored on the same held-out examples. The exit status is 1 if the model is refused.

    Example: embedlab runs promote models/kge/complex --to drugs@champion
    """
    from embedlab.jobs.promotion.promote import promote

    decision = promote(model, data or [], request.settings, request.call)
    if request.as_json:
        print(json.dumps(asdict(decision)))
    elif style == "markdown":
        print_text(decision.markdown() + "\n")
    else:
        print_table(decision.scores)
        print_line(decision.reason)
        print_line(decision.headline())
    if decision.verdict == "refused":
        raise typer.Exit(1)


@app.command()
def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Free the space without asking.")] = False,
    checkpoint_days: Annotated[
        float,
        typer.Option(min=0, metavar="DAYS", help="Keep the checkpoints that are newer than this."),
    ] = 7,
    as_json: AsJson = False,
) -> None:
    """Show the disk space that nothing needs, and free it if you agree.

    That is the files of deleted runs, repeated copies of a file, and old checkpoints of interrupted
    trainings. A registered model is always kept.
    """
    from rich.filesize import decimal

    from embedlab.runs.cleaning import find_waste

    found = find_waste(checkpoint_days)
    total = sum(each.size for each in found)
    if not as_json:
        print_table([{"kind": w.kind, "what": w.what, "frees": decimal(w.size)} for w in found])
        if found and not yes and sys.stdin.isatty():
            yes = typer.confirm(f"Free {decimal(total)}?")
    for each in found if yes else ():
        each.free()
    if as_json:
        rows = [{"kind": each.kind, "what": each.what, "bytes": each.size} for each in found]
        metrics = {"bytes": total, "freed_bytes": total if yes else 0}
        print_result(Result({**metrics}, tables={"waste": rows}), as_json=True)
    elif not found:
        print("There is nothing to free.")
    elif yes:
        print(f"Freed {decimal(total)}.")
    else:
        print(f"Nothing was deleted. To free {decimal(total)}, add --yes.")
