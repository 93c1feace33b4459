"""`embedlab vectors`: embedding tables as files."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from embedlab.jobs.call import Result
from embedlab.vectors.settings import QuantiseSettings, SimilarSettings
from embedlab_cli.command import Out, Request, job_command
from embedlab_cli.output import print_rows

app = typer.Typer(help="Export, convert and search embedding tables.", no_args_is_help=True)

VectorFile = Annotated[Path, typer.Argument(help="A vector file, or an export of one table.")]


@job_command(app, SimilarSettings, section=None, flags=["queries", "metric", "top", "encoding"])
def similar(
    request: Request[SimilarSettings],
    file: VectorFile,
    label: Annotated[str | None, typer.Argument(help="The label to ask about.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a CSV file here, and record a run.")
    ] = None,
    style: Annotated[
        Literal["table", "tsv", "json"], typer.Option("--format", help="How to print the answers.")
    ] = "table",
) -> Result | None:
    """The exact nearest neighbours of a label, or of each of a file of labels.

    Example: embedlab vectors similar exports/vectors/entities FBN1 --top 5
    """
    from embedlab.jobs.vectors_similar import answer, similar

    if (label is None) == (request.settings.queries is None):
        raise typer.BadParameter("give either a label or --queries.")
    if out:
        return similar(file, label, out, request.settings, request.call)
    rows = answer(file, label, request.settings)
    if request.as_json:
        return Result({"neighbours": len(rows)}, tables={"neighbours": rows})
    print_rows(rows, style)
    return None


@job_command(
    app, QuantiseSettings, section="quantised", flags=["bits", "c_header", "metric", "encoding"]
)
def quantise(
    request: Request[QuantiseSettings],
    file: Annotated[Path | None, typer.Argument(help="A vector file, or an export.")] = None,
    *,
    out: Out,
) -> Result:
    """Write fixed-point tables with their scales, and report what that costs.

    Example: embedlab vectors quantise exports/vectors/words --bits 8 --c-header --out small
    """
    from embedlab.jobs.vectors_quantise import quantise

    return quantise(request.input("vectors", file), out, request.settings, request.call)
