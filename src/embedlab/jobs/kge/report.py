"""Write a graph model's evaluation as one HTML page that needs no other file."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from embedlab.jobs.runtime.pages import write_page
from embedlab.kge.evaluation.evaluate import Evaluation
from embedlab.kge.evaluation.ranking import draw_triples
from embedlab.kge.prediction.explanation_text import explanation_text
from embedlab.kge.prediction.queries import ASKED, Query
from embedlab.kge.rules.wording import best_rules
from embedlab.kge.trained import TrainedModel

_RULES, _QUERIES, _ANSWERS, _RELATIONS = 15, 4, 3, 50


def write_report(
    folder: Path, evaluation: Evaluation, model: TrainedModel, importances: Mapping[str, float]
) -> None:
    """Write `report.html` to `folder`, with the pictures that are already there inside it."""
    last_split = evaluation.by_relation[-1]["split"]
    relations = [
        row
        for row in evaluation.by_relation
        if (row["split"], row["direction"]) == (last_split, "both") and row["relation"] is not None
    ]
    write_page(
        "kge/report.html",
        folder / "report.html",
        model=model,
        metrics=evaluation.metrics,
        scored=list(evaluation.fingerprints),
        last_split=last_split,
        relations=sorted(relations, key=lambda row: -row["queries"])[:_RELATIONS],
        degrees=[row for row in evaluation.by_degree if row["split"] == last_split],
        pictures={p.stem: base64.b64encode(p.read_bytes()).decode() for p in folder.glob("*.png")},
        importances=importances,
        rules=best_rules(model.reranker.rules, model.labels, _RULES) if model.reranker else [],
        answers=_explained_answers(model) if model.reranker else [],
    )


def _explained_answers(model: TrainedModel) -> list[dict[str, Any]]:
    """Return the best new answers to a few of the graph's queries, with their reasons."""
    labels, facts = model.labels, model.held_out if len(model.held_out) else model.learnt[0]
    asked = {
        Query(head, relation, ASKED) for head, relation, _ in draw_triples(facts, _QUERIES).tolist()
    }
    predictions = model.predictor(queries=len(asked)).predict(
        sorted(asked), top=_ANSWERS, explain=True
    )
    return [
        {
            "head": labels.display_name(labels.entity(each.head or "")),
            "relation": labels.display_relation(labels.relation(each.relation or "")),
            "answer": each.name or each.label,
            "probability": each.probability,
            "explanation": explanation_text(labels, each.reasons or [], each.similar or []),
        }
        for each in predictions
    ]
