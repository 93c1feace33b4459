"""The `embedlab tagger` commands, which train and run a tagger.

Each command imports its job only when it runs, so that `--help` need not load PyTorch.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from embedlab.io.text import STANDARD_INPUT
from embedlab.jobs.runtime.call import Result
from embedlab.jobs.tagger.settings import (
    TaggerDistilSettings,
    TaggerEvaluateSettings,
    TaggerSuggestSettings,
    TaggerTrainSettings,
)
from embedlab.tagger.settings import PrepareSettings, TagSettings
from embedlab_cli.command import MODEL_HELP, Out, Request, job_command

app = typer.Typer(
    help="Train and run taggers for parts of speech, entities, lemmas and trees.",
    no_args_is_help=True,
)

_TEXTS_HELP = "Unlabelled documents: JSON lines, CSV, Parquet, or plain text with one on each line."
Model = Annotated[Path, typer.Argument(help=MODEL_HELP)]
Sources = Annotated[
    list[Path] | None,
    typer.Argument(help="CoNLL-U, column or spaCy JSON files, or a folder of them."),
]
_CORPUS_HELP = "A prepared corpus, or anything that `prepare` accepts."
_READING_FLAGS = ("columns", "format", "encoding")
_TRAIN_FLAGS = (
    *("encoder", "init_from"),
    *("layers", "dim", "epochs", "max_seconds", "learning_rate", "gold_preproc", "augment"),
    *("vectors", "device", "seed", "seeds", "register_as", *_READING_FLAGS),
)
Corpus = Annotated[list[Path] | None, typer.Argument(help=_CORPUS_HELP)]


@job_command(app, PrepareSettings, section="corpora", flags=_READING_FLAGS)
def prepare(request: Request[PrepareSettings], source: Sources = None, *, out: Out) -> Result:
    """Turn tagged sentences into a corpus with train, dev and test splits.

    Example: embedlab tagger prepare my.conllu --out corpus
    """
    from embedlab.jobs.tagger.prepare import prepare

    return prepare(request.inputs("path", source), out, request.settings, request.call)


@job_command(app, TaggerTrainSettings, section="taggers", flags=_TRAIN_FLAGS)
def train(request: Request[TaggerTrainSettings], corpus: Corpus = None, *, out: Out) -> Result:
    """Train a tagger, then score it on dev and test.

    With --encoder, a pretrained transformer is fine-tuned, which is slower and more accurate.

    Example: embedlab tagger train UD_English-EWT --out models/english
    """
    from embedlab.jobs.tagger.train import train

    return train(request.inputs("corpus", corpus), out, request.settings, request.call)


@job_command(
    app, TaggerTrainSettings, section="taggers", flags=["trials", "search_seconds", *_TRAIN_FLAGS]
)
def tune(request: Request[TaggerTrainSettings], corpus: Corpus = None, *, out: Out) -> Result:
    """Search for the best settings on the dev split, and train a tagger with them.

    The default is 20 trials, and settings that you give stay fixed. If the search is interrupted,
    run the same command again to resume it.

    Example: embedlab tagger tune UD_English-EWT --search-seconds 900 --out models/english
    """
    from embedlab.jobs.tagger.train import tune

    return tune(request.inputs("corpus", corpus), out, request.settings, request.call)


@job_command(
    app,
    TaggerEvaluateSettings,
    section=None,
    flags=["raw", "whole", "by_label", "ignore_punctuation", *_READING_FLAGS],
)
def evaluate(
    request: Request[TaggerEvaluateSettings],
    model: Model,
    corpus: Annotated[list[Path], typer.Argument(help=_CORPUS_HELP)],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write report.html, with the mistakes, to this folder."),
    ] = None,
) -> Result:
    """Score a tagger on a corpus's dev and test splits.

    Example: embedlab tagger evaluate models/english UD_English-EWT --by-label
    """
    from embedlab.jobs.tagger.evaluate import evaluate

    return evaluate(model, corpus, out, request.settings, request.call)


@job_command(
    app,
    TagSettings,
    section="tagged",
    flags=["to", "keep_gold", "confidence", "text_columns", *_READING_FLAGS],
)
def tag(
    request: Request[TagSettings],
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    file: Annotated[
        Path | None, typer.Argument(help="The file to tag. The default is standard input.")
    ] = None,
    *,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the result to this folder, and record a run."),
    ] = None,
) -> Result | None:
    """Tag running text, CoNLL-U, columns or tokenised lines, and print CoNLL-U.

    The input is running text, unless --format or the name of FILE says otherwise. With --to jsonl,
    print each document's entities by character offset, with their probabilities.

    Example: echo "The dog barks." | embedlab tagger tag models/english
    """
    from embedlab.jobs.tagger.tag import tag, tagged_text

    model = request.input("model", model)
    file = file or next(iter(request.entry_inputs.get("path", ())), None)
    source = file if file and file != Path("-") else STANDARD_INPUT
    if out:
        return tag(model, source, out, request.settings, request.call)
    if request.as_json or request.call.report:
        raise typer.BadParameter("--json and --report describe a run, so they need --out.")
    for text in tagged_text(model, source, request.settings):
        sys.stdout.buffer.write(text.encode())  # The output is UTF-8 in any locale
        sys.stdout.buffer.flush()
    return None


@job_command(
    app,
    TaggerDistilSettings,
    section="students",
    flags=["epochs", "dim", "seed", "register_as", "text_columns", *_READING_FLAGS],
)
def distil(
    request: Request[TaggerDistilSettings],
    teacher: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    texts: Annotated[list[Path] | None, typer.Argument(help=_TEXTS_HELP)] = None,
    corpus: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="The gold corpus. The default is the teacher's own."),
    ] = None,
    *,
    out: Out,
) -> Result:
    """Train the fast tagger from a fine-tuned one, on unlabelled text and the gold corpus.

    Example: embedlab tagger distil models/accurate abstracts.jsonl --out models/fast
    """
    from embedlab.jobs.tagger.distil import distil

    inputs = request.input("teacher", teacher), request.inputs("path", texts)
    gold = corpus or request.entry_inputs.get("corpus", [])
    return distil(*inputs, gold, out, request.settings, request.call)


@job_command(
    app,
    TaggerSuggestSettings,
    section=None,
    flags=["count", "text_columns", "encoding"],
    aliases={"count": ["-n"]},
)
def suggest(
    request: Request[TaggerSuggestSettings],
    model: Model,
    texts: Annotated[list[Path], typer.Argument(help=_TEXTS_HELP)],
    out: Out = Path("suggestions"),
) -> Result:
    """Choose the documents that are most worth labelling, for doccano or Label Studio.

    Example: embedlab tagger suggest models/diseases abstracts.jsonl -n 50
    """
    from embedlab.jobs.tagger.suggest import suggest

    return suggest(model, texts, out, request.settings, request.call)
