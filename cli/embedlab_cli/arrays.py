"""The `embedlab arrays` commands, which build, normalise and probe labelled arrays."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from embedlab.arrays.settings import (
    BuildSettings,
    DatasetSettings,
    NormaliseSettings,
)
from embedlab.jobs.arrays.settings import ArraysPredictSettings, ArraysProbeSettings
from embedlab.jobs.runtime.call import Result
from embedlab_cli.command import MODEL_HELP, CsvOut, Out, Request, Style, job_command

app = typer.Typer(
    help="Build labelled arrays, fit a linear probe to them, and classify with it.",
    no_args_is_help=True,
)

_Arrays = Annotated[Path | None, typer.Argument(help="A folder with train.npy and test.npy.")]


@job_command(
    app,
    BuildSettings,
    section="arrays",
    flags=[
        "labels",
        "table",
        "outputs",
        "label_columns",
        "skip_columns",
        "keep_columns",
        "group",
        "test_share",
        "header",
        "separator",
        "encoding",
    ],
)
def build(
    request: Request[BuildSettings],
    source: Annotated[
        Path | None,
        typer.Argument(help="A CSV or Parquet table, a vector file, or a folder of either."),
    ] = None,
    *,
    out: Out,
) -> Result:
    """Build train.npy and test.npy, in which each row has its labels and then its features.

    Example: embedlab arrays build iris.csv --label-columns species --out arrays

    Example: embedlab arrays build words.vec --labels tags.tsv --out arrays
    """
    from embedlab.jobs.arrays.build import build

    return build(request.input("path", source), out, request.settings, request.call)


@job_command(app, NormaliseSettings, section="normalised", flags=["outputs", "statistics"])
def normalise(request: Request[NormaliseSettings], source: _Arrays = None, *, out: Out) -> Result:
    """Standardise the features by the training set's mean and standard deviation.

    With --statistics, SOURCE may also be one .npy file, which becomes data.npy.

    Example: embedlab arrays normalise arrays --out normalised
    """
    from embedlab.jobs.arrays.normalise import normalise

    return normalise(request.input("arrays", source), out, request.settings, request.call)


@job_command(app, DatasetSettings, section=None, flags=["outputs"])
def ranges(
    request: Request[DatasetSettings],
    folder: Annotated[Path, typer.Argument(help="A folder of .npy or .safetensors files.")],
    dataset_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Add the features of its train.npy and test.npy, as X."),
    ] = None,
) -> Result:
    """Print the exact minimum and maximum of each array.

    Example: embedlab arrays ranges model --dataset-dir normalised
    """
    from embedlab.jobs.arrays.normalise import ranges

    result = ranges(folder, dataset_dir, request.settings, request.call)
    if not request.as_json:
        # The printed table would round floats, so it is given their exact text.
        for row in result.tables["ranges"]:
            row.update(min=repr(row["min"]), max=repr(row["max"]))
    return result


@job_command(
    app,
    ArraysProbeSettings,
    section="probes",
    flags=["outputs", "label_column", "regularisation", "register_as"],
)
def probe(request: Request[ArraysProbeSettings], source: _Arrays = None, *, out: Out) -> Result:
    """Fit a linear classifier, score it in floating and fixed point, and write its SeeDot program.

    Example: embedlab arrays probe normalised --out probe
    """
    from embedlab.jobs.arrays.probe import probe

    return probe(request.input("normalised", source), out, request.settings, request.call)


@job_command(
    app,
    ArraysPredictSettings,
    section=None,
    flags=["text", "top", "text_columns", "id_column", "lines", "header", "separator", "encoding"],
)
def predict(
    request: Request[ArraysPredictSettings],
    probe: Annotated[Path, typer.Argument(help=MODEL_HELP)],
    source: Annotated[
        Path | None, typer.Argument(help="A file of texts, of vectors, or of named features.")
    ] = None,
    out: CsvOut = None,
    style: Style = "table",
) -> Result | None:
    """Classify new texts or vectors with a probe, and give the probabilities.

    Give them as they are. The probe encodes and normalises them as it did its training data.

    Example: embedlab arrays predict probe --text "My card was charged twice."
    """
    if (source is None) == (request.settings.text is None):
        raise typer.BadParameter("give either SOURCE or --text.")
    if source and " " in str(source) and not os.path.exists(source):  # noqa: PTH110  (never raises)
        raise typer.BadParameter(f"there is no file {str(source)!r}. For a text, use --text.")
    from embedlab.jobs.arrays.predict import predict, prediction_rows

    rows = partial(prediction_rows, probe, source, reporter=request.call.reporter)
    return request.answer("predictions", out, style, rows=rows, job=partial(predict, probe, source))
