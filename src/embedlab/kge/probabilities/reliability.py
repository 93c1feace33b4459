"""Measure a model's probabilities on held-out facts, and on false facts if there are any."""

from typing import Any

import numpy as np

from embedlab.kge.data.triples import Mask, Triples
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.scoring import PASS_QUERIES, split_into_blocks
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.prediction.shortlists import EMPTY, EntityQueries
from embedlab.kge.probabilities.calibrate import query_budget
from embedlab.kge.probabilities.calibration import Calibration
from embedlab.numeric.logistic import Doubles
from embedlab.reporter import Metrics

_BINS = 10
Bins = list[dict[str, Any]]
"""The rows of a reliability diagram."""


def answer_reliability(
    shortlister: Shortlister, calibration: Calibration, triples: Triples
) -> tuple[Metrics, Bins]:
    """Compare the probabilities of each query's ten best new answers, and of its best, with truth.

    The queries are those that `triples` answer. An answer is right if it is one of `triples`.
    """
    budget = query_budget(len(shortlister.known.labels.entities))
    lists = shortlister.lists(EntityQueries.answered_by(triples).sample(budget), scored=triples)
    answers, scores = lists.best(10)
    probabilities = calibration.probabilities(lists, answers, scores)
    is_right, metrics, rows = lists.queries.are_among(answers, [triples]), {}, []
    for top in (10, 1):
        given = (answers != EMPTY) & (np.arange(10) < top)
        if given.any():
            ece, bins = calibration_error(probabilities[given], is_right[given], f"top {top}")
            metrics[f"top_{top}_calibration_error"] = ece
            rows += bins
    return metrics, rows


def classification(
    shortlister: Shortlister, calibration: Calibration, true: Triples, false: Triples
) -> tuple[Metrics, Bins]:
    """Measure how well the probability of a complete triple tells `true` from `false` ones.

    A triple is called true if its probability is at least a half. That, and the probability itself,
    are judged only for a model that was calibrated against false facts.
    """
    from sklearn.metrics import average_precision_score, roc_auc_score

    triples = np.concatenate([true, false])
    is_true, probabilities = np.arange(len(triples)) < len(true), np.empty(len(triples))
    for part in split_into_blocks(np.arange(len(triples)), PASS_QUERIES):
        probabilities[part] = triple_probabilities(shortlister, calibration, triples[part], true)
    metrics = {
        "false_facts": len(false),
        "auroc": float(roc_auc_score(is_true, probabilities)),
        "auprc": float(average_precision_score(is_true, probabilities)),
    }
    if calibration.basis != "false facts":
        return metrics, []
    even = np.where(is_true, 1 / len(true), 1 / len(false))
    metrics["accuracy"] = float(np.mean((probabilities >= 0.5) == is_true))
    metrics["calibration_error"], rows = calibration_error(probabilities, is_true, "triples", even)
    return metrics, rows


def triple_probabilities(
    shortlister: Shortlister, calibration: Calibration, triples: Triples, scored: Triples
) -> Doubles:
    """Return the probability [n] that `predict` gives each of the complete `triples`."""
    tails = triples[:, [2]].astype(np.int64)
    lists, scores = shortlister.rate(EntityQueries.asking(triples, Side.TAIL), tails, scored)
    return calibration.probabilities(lists, tails, scores)[:, 0]


def calibration_error(
    probabilities: Doubles, is_right: Mask, name: str, weights: Doubles | None = None
) -> tuple[float, Bins]:
    """Return the expected calibration error over ten bins of equal width, and the bins.

    See Naeini et al. (2015), "Obtaining Well Calibrated Probabilities Using Bayesian Binning".
    """
    weights = np.ones(len(is_right)) if weights is None else weights
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(np.int64)
    totals, expected, found = (
        np.bincount(bins, weights * values) for values in (1, probabilities, is_right)
    )
    rows = [
        {
            "answers": name,
            "count": int(count),
            "probability": float(expected[index] / totals[index]),
            "share_right": float(found[index] / totals[index]),
        }
        for index, count in enumerate(np.bincount(bins))
        if count
    ]
    return float(np.abs(expected - found).sum() / totals.sum()), rows
