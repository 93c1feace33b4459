"""The `embedlab kge` commands, for knowledge-graph embeddings.

Each command imports its job only when it runs, so that `--help` does not load PyTorch.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from embedlab.jobs.kge.settings import (
    KgeAuditSettings,
    KgeDiscoverSettings,
    KgeEvaluateSettings,
    KgeExtendSettings,
    KgePredictSettings,
    KgeRerankSettings,
    KgeTrainSettings,
)
from embedlab.jobs.runtime.call import Result
from embedlab.kge.data.settings import PrepareSettings
from embedlab_cli.command import MODEL_HELP, CsvOut, Out, Request, Style, job_command

app = typer.Typer(
    help="Train, evaluate and query knowledge-graph embeddings.", no_args_is_help=True
)

_GRAPH_HELP = "A prepared graph, or any file or folder that `prepare` can read."
_READER_FLAGS = ("columns", "header", "separator", "encoding")
_DETAIL_FLAGS = ("names", "descriptions", "false_facts")
_SPLIT_FLAGS = ("valid_share", "test_share", "split_by", "valid_from", "test_from", "date_format")
_TRAIN_FLAGS = (
    *("model", "norm", "dim", "epochs", "max_seconds", "batch_size", "negatives", "loss"),
    *("learning_rate", "workers", "device", "engine", "seed", "seeds", "init_from"),
    *_READER_FLAGS,
    *("ranks", "table", "sample_candidates", "sample_queries", "register_as", "symmetric"),
    *_DETAIL_FLAGS,
)


@job_command(
    app,
    PrepareSettings,
    section="graphs",
    flags=[*_READER_FLAGS, "holdout_relations", "symmetric", *_DETAIL_FLAGS, *_SPLIT_FLAGS],
)
def prepare(
    request: Request[PrepareSettings],
    source: Annotated[
        list[Path] | None, typer.Argument(help="The graph's files, or a folder of them.")
    ] = None,
    *,
    out: Out,
) -> Result:
    """Turn triples or a table into a graph with train, valid and test splits.

    Example: embedlab kge prepare my.tsv --out graph
    """
    from embedlab.jobs.kge.prepare import prepare

    return prepare(request.inputs("path", source), out, request.settings, request.call)


@job_command(app, KgeTrainSettings, section="kge", flags=_TRAIN_FLAGS)
def train(
    request: Request[KgeTrainSettings],
    graph: Annotated[Path | None, typer.Argument(help=_GRAPH_HELP)] = None,
    *,
    out: Out,
) -> Result | None:
    """Train a model, then evaluate it on the validation and test splits.

    Settings that you leave out get the model's defaults, scaled to the graph. If training is
    interrupted, run the same command again to resume it.

    Example: embedlab kge train my.tsv --out model
    """
    from embedlab.jobs.kge.train import train

    return train(request.input("graph", graph), out, request.settings, request.call)


@job_command(
    app, KgeTrainSettings, section="kge", flags=["trials", "search_seconds", *_TRAIN_FLAGS]
)
def tune(
    request: Request[KgeTrainSettings],
    graph: Annotated[Path | None, typer.Argument(help=_GRAPH_HELP)] = None,
    *,
    out: Out,
) -> Result | None:
    """Search for the best settings on the validation split, and train a model with them.

    The default is 20 trials, and settings that you give stay fixed. If the search is interrupted,
    run the same command again to resume it.

    Example: embedlab kge tune my.tsv --model transe --trials 20 --out model
    """
    from embedlab.jobs.kge.train import tune

    return tune(request.input("graph", graph), out, request.settings, request.call)


@job_command(
    app,
    KgeRerankSettings,
    section="rerankers",
    flags=[
        "encoder",
        "budget",
        "sample_candidates",
        "sample_queries",
        "model_class",
        "register_as",
        *_READER_FLAGS,
        "symmetric",
        *_DETAIL_FLAGS,
    ],
)
def rerank(
    request: Request[KgeRerankSettings],
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    graph: Annotated[Path | None, typer.Argument(help=_GRAPH_HELP)] = None,
    *,
    out: Out,
) -> Result:
    """Add rules and a learnt ranker to a model, for better answers with reasons.

    Give the graph that the model was trained on. The output is a model like any other. With
    --encoder, the entities' descriptions or names are evidence too.

    Example: embedlab kge rerank model graph --out reranked
    """
    from embedlab.jobs.kge.rerank import rerank

    inputs = request.input("model", model), request.input("graph", graph)
    return rerank(*inputs, out, request.settings, request.call)


@job_command(
    app,
    KgeExtendSettings,
    section="extensions",
    flags=["names", "descriptions", "symmetric", *_READER_FLAGS, "model_class", "register_as"],
)
def extend(
    request: Request[KgeExtendSettings],
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    new_facts: Annotated[
        list[Path] | None, typer.Argument(help="Files of facts about the new entities.")
    ] = None,
    *,
    out: Out,
) -> Result:
    """Add new entities to a model, from their facts, their descriptions or both.

    The old entities keep their embeddings. Descriptions alone need a model that was reranked with
    an encoder.

    Example: embedlab kge extend model new.tsv --out extended
    """
    from embedlab.jobs.kge.extend import extend

    facts = new_facts or request.entry_inputs.get("path", [])
    return extend(request.input("model", model), facts, out, request.settings, request.call)


@job_command(
    app,
    KgeEvaluateSettings,
    section=None,
    flags=[
        "splits",
        "candidates",
        "relations",
        "bits",
        "sample_candidates",
        "sample_queries",
        "model_class",
        "device",
        "engine",
        *_READER_FLAGS,
    ],
)
def evaluate(
    request: Request[KgeEvaluateSettings],
    model: Annotated[Path, typer.Argument(help=MODEL_HELP)],
    graph: Annotated[Path, typer.Argument(help=_GRAPH_HELP)],
) -> Result:
    """Compute filtered MRR and Hits@k: overall, by relation and by direction.

    Example: embedlab kge evaluate model graph --relations treats --candidates Compound
    """
    from embedlab.jobs.kge.evaluate import evaluate

    return evaluate(model, graph, request.settings, request.call)


@job_command(
    app,
    KgePredictSettings,
    section="predictions",
    flags=[
        "head",
        "relation",
        "tail",
        "queries",
        "top",
        "explain",
        "include_known",
        "symmetric",
        "unrestricted",
        "candidates",
        "relations",
        "names",
        "model_class",
        "device",
        "engine",
        "encoding",
    ],
)
def predict(
    request: Request[KgePredictSettings],
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    out: CsvOut = None,
    style: Style = "table",
) -> Result | None:
    """Predict the missing part of a triple, given the other two.

    Example: embedlab kge predict model --head aspirin --relation treats
    """
    from embedlab.jobs.kge.predict import answer, predict

    model = request.input("model", model)
    return request.answer(
        "predictions", out, style, rows=partial(answer, model), job=partial(predict, model)
    )


@job_command(
    app,
    KgeDiscoverSettings,
    section="discoveries",
    flags=["relations", "top", "max_queries", "model_class"],
)
def discover(
    request: Request[KgeDiscoverSettings],
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    out: CsvOut = None,
    style: Style = "table",
) -> Result | None:
    """List the facts that the graph most probably lacks, with their reasons.

    Example: embedlab kge discover reranked --relations treats --top 20
    """
    from embedlab.jobs.kge.curate import discover, discoveries

    model = request.input("model", model)
    rows = partial(discoveries, model, reporter=request.call.reporter)
    return request.answer("discoveries", out, style, rows=rows, job=partial(discover, model))


@job_command(
    app,
    KgeAuditSettings,
    section="audits",
    flags=["relations", "top", "error_rate", "model_class", *_READER_FLAGS],
)
def audit(
    request: Request[KgeAuditSettings],
    graph: Annotated[
        Path | None, typer.Argument(help=f"{_GRAPH_HELP} A model stands for its graph.")
    ] = None,
    out: CsvOut = None,
    style: Style = "table",
) -> Result | None:
    """List the known facts that are most probably wrong. No fact vouches for itself.

    Example: embedlab kge audit graph --top 20
    """
    from embedlab.jobs.kge.curate import audit, suspects

    graph = request.input("graph", graph)
    rows = partial(suspects, graph, reporter=request.call.reporter)
    return request.answer("suspects", out, style, rows=rows, job=partial(audit, graph))


@job_command(app, PrepareSettings, section=None, flags=[*_READER_FLAGS, *_DETAIL_FLAGS])
def import_(
    request: Request[PrepareSettings],
    checkpoint: Annotated[Path, typer.Argument(help="The folder that DGL-KE saved.")],
    graph: Annotated[Path, typer.Option(help=f"{_GRAPH_HELP} It needs DGL-KE's id maps.")],
    out: Out,
) -> Result:
    """Turn a DGL-KE checkpoint into a model.

    Example: embedlab kge import ckpts/RotatE_my_0 --graph data/my --out model
    """
    from embedlab.jobs.kge.import_dglke import import_dglke

    return import_dglke(checkpoint, graph, out, request.settings, request.call)
