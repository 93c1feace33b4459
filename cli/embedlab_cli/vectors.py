"""The `embedlab vectors` commands, which embed texts, and export, search and quantise vectors."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from embedlab.jobs.runtime.call import Result
from embedlab.vectors.settings import (
    EmbedSettings,
    ExtractSettings,
    QuantiseSettings,
    SimilarSettings,
)
from embedlab_cli.command import CsvOut, Out, Request, Style, job_command

app = typer.Typer(help="Embed texts, and export, convert and search vectors.", no_args_is_help=True)

VectorFile = Annotated[
    Path, typer.Argument(help="Read this vector file, or export folder of one table.")
]


@job_command(
    app,
    ExtractSettings,
    section="vectors",
    flags=[
        "format",
        "tables",
        "tensor",
        "vocabulary",
        "first_row",
        "fairseq",
        "top",
        "keep",
        "layer",
        "encoding",
    ],
)
def extract(
    request: Request[ExtractSettings],
    source: Annotated[
        Path | None,
        typer.Argument(help="Read this model folder, MLflow URI, checkpoint or vector file."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the export to this folder.")
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Show what could be exported, and write nothing.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option("-model", metavar="PATH", help="This is OpenNMT's name for SOURCE."),
    ] = None,
    output_dir: Annotated[
        Path | None,
        typer.Option(
            "-output_dir",
            "--output-dir",
            metavar="DIR",
            help="Add the files to this folder instead of writing --out. "
            "With -model, the default is the current folder.",
        ),
    ] = None,
    gpu: Annotated[
        int,
        typer.Option(
            "-gpu", metavar="N", help="This OpenNMT flag is ignored, as no GPU is needed."
        ),
    ] = -1,
) -> Result:
    """Write the embedding tables of a model or checkpoint as vector files, or convert such a file.

    Example: embedlab vectors extract models/kge/complex --out vectors --format word2vec
    """
    if source and model:
        raise typer.BadParameter("give either SOURCE or -model.")
    if (out and output_dir) or not (out or output_dir or model or list_only):
        raise typer.BadParameter("give either --out or -output_dir.")
    from embedlab.jobs.vectors.extract import candidates, extract, extract_into

    path = request.input("path", source or model)
    if list_only:
        return Result(tables={"candidates": candidates(path, request.settings)})
    if out:
        return extract(path, out, request.settings, request.call)
    return extract_into(path, output_dir or Path(), request.settings, request.call)


@job_command(
    app,
    EmbedSettings,
    section="texts",
    flags=[
        "encoder",
        "text_columns",
        "id_column",
        "label_column",
        "lines",
        "header",
        "separator",
        "encoding",
        "device",
    ],
)
def embed(
    request: Request[EmbedSettings],
    source: Annotated[
        list[Path] | None,
        typer.Argument(help="Read these texts: lines, CSV, JSON lines or Parquet, or a folder."),
    ] = None,
    *,
    out: Out,
) -> Result:
    """Turn texts into vectors with a pretrained encoder, and export them with their labels.

    Example: embedlab vectors embed tickets.csv --out vectors
    """
    from embedlab.jobs.vectors.embed import embed

    return embed(request.inputs("path", source), out, request.settings, request.call)


@job_command(
    app, SimilarSettings, section=None, flags=["queries", "metric", "top", "as_text", "encoding"]
)
def similar(
    request: Request[SimilarSettings],
    file: VectorFile,
    label: Annotated[
        str | None, typer.Argument(help="Find the neighbours of this label, or of this new text.")
    ] = None,
    out: CsvOut = None,
    style: Style = "table",
) -> Result | None:
    """Find the exact nearest neighbours of a label, or of each label in a file.

    For an export of `vectors embed`, the query may be a new text.

    Example: embedlab vectors similar exports/vectors/entities FBN1 --top 5
    """
    from embedlab.jobs.vectors.similar import neighbour_rows, similar

    if (label is None) == (request.settings.queries is None):
        raise typer.BadParameter("give either a label or --queries.")
    rows, job = partial(neighbour_rows, file, label), partial(similar, file, label)
    return request.answer("neighbours", out, style, rows=rows, job=job)


@job_command(
    app,
    QuantiseSettings,
    section="quantised",
    flags=["bits", "scales", "c_header", "metric", "encoding"],
)
def quantise(
    request: Request[QuantiseSettings],
    file: Annotated[
        Path | None, typer.Argument(help="Read this vector file or export folder.")
    ] = None,
    *,
    out: Out,
) -> Result:
    """Quantise embedding tables to fixed point, and report their size and loss of accuracy.

    Example: embedlab vectors quantise exports/vectors/words --bits 8 --c-header --out small
    """
    from embedlab.jobs.vectors.quantise import quantise

    return quantise(request.input("vectors", file), out, request.settings, request.call)
