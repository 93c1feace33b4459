"""The `kge predict` job, which answers queries with a trained graph model."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from embedlab.artifacts import kinds
from embedlab.jobs.kge.rows import EXPLANATION_COLUMNS, explanation_cells
from embedlab.jobs.kge.settings import KgePredictSettings
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import all_on_disk
from embedlab.jobs.runtime.job import running
from embedlab.kge.data.details.text_files import with_names
from embedlab.kge.prediction.queries import ASKED, Query
from embedlab.kge.prediction.query_files import choose_candidates, read_queries
from embedlab.kge.trained import load

log = logging.getLogger(__name__)

COLUMNS = ("head", "relation", "tail", "rank", "label", "name", "score", "known", "probability")


def answer(model: Path, settings: KgePredictSettings) -> list[dict[str, Any]]:
    """Answer the queries in `settings`, and return a row with `COLUMNS` for each prediction.

    This writes no files and records no run.
    """
    with all_on_disk({"model": model, **settings.files()}) as inputs:
        trained = load(inputs["model"], model_class=settings.model_class, frozen=True)
        labels = trained.labels
        if settings.names:
            labels = with_names(labels, inputs["names"], settings.encoding)
            trained = replace(trained, labels=labels)
        if settings.queries:
            queries = read_queries(inputs["queries"], labels, settings.encoding)
        else:
            queries = [Query.of(labels, settings.head, settings.relation, settings.tail)]
    if settings.relations and all(query.relation != ASKED for query in queries):
        log.warning("`relations` has no effect, since no query asks for a relation.")
    if settings.candidates and all(ASKED not in (query.head, query.tail) for query in queries):
        log.warning("`candidates` has no effect, since no query asks for an entity.")
    candidates = choose_candidates(settings, labels)
    predictor = trained.predictor(
        queries=len(queries), device=settings.device, engine=settings.engine
    )
    predictions = predictor.predict(
        queries,
        top=settings.top,
        candidates=candidates,
        relations=settings.relations,
        include_known=settings.include_known,
        symmetric=settings.symmetric,
        unrestricted=settings.unrestricted,
        explain=settings.explain,
    )
    # Each answered query has exactly one prediction that is ranked first or is not ranked at all.
    unanswered = len(queries) - sum(prediction.rank in (1, None) for prediction in predictions)
    if unanswered:
        log.warning(
            f"{unanswered:,} of {len(queries):,} queries have no new answer that fits the graph. "
            "To see the other answers, set `include_known` or `unrestricted`."
        )
    if trained.calibration and trained.calibration.basis == "false facts":
        log.info("The probabilities assume that true triples and false ones are equally common.")
    rows = [{column: getattr(each, column) for column in COLUMNS} for each in predictions]
    if settings.explain:
        for row, each in zip(rows, predictions, strict=True):
            row |= explanation_cells(labels, each)
    return rows


def predict(model: Path, out: Path, settings: KgePredictSettings, call: Call) -> Result:
    """Answer the queries, write `predictions.csv` to the folder `out`, and record the run."""
    inputs = {"model": model}
    with running(
        "kge predict", settings, call, inputs=inputs, out=out, writes=kinds.PREDICTIONS
    ) as job:
        rows = answer(job.inputs["model"], settings)
        columns = COLUMNS + EXPLANATION_COLUMNS if settings.explain else COLUMNS
        job.save_table("predictions", rows, columns, in_output=True)
        job.result.metrics["predictions"] = len(rows)
    return job.result
