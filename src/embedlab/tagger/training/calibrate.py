"""After training, balance a tagger's precision and recall on dev, and calibrate its spans."""

from collections.abc import Sequence

import numpy as np

from embedlab.numeric.logistic import fit_logistic
from embedlab.tagger.entities.probabilities import EntityCalibration, span_terms
from embedlab.tagger.evaluation.passages import Passage

_BIASES = np.arange(-3, 1.75, 0.5)
_MIN_ENTITIES = 100
"""With fewer gold entities than this, the best bias on dev would be noise."""
_COST_OF_BIAS = 0.002
"""A bias must gain this much F1 for each unit of its size."""


def calibrate(dev: Sequence[Passage]) -> EntityCalibration:
    """Fit the calibration of a tagger, given its passages of dev without any."""
    bias = _best_bias(dev) if sum(len(passage.gold) for passage in dev) >= _MIN_ENTITIES else 0.0
    terms, is_right = [np.empty((0, 3))], []
    for passage in dev:
        gold = set(passage.gold)
        is_right += [span in gold for span in passage.predicted(bias)]
        terms += [
            span_terms(logits, passage.labels, found)
            for _, logits, found in passage.found(bias)
            if found
        ]
    if not is_right:
        return EntityCalibration()
    # The prior is the raw probability, so a small dev set changes little.
    ones, prior = np.ones(len(is_right)), np.array(EntityCalibration().coefficients)
    least = np.array([0.1, -np.inf, -np.inf])
    coefficients = fit_logistic(
        np.concatenate(terms), np.array(is_right), ones, ones, prior, np.ones(3), least
    )
    return EntityCalibration(outside_bias=bias, coefficients=coefficients.round(6).tolist())


def _best_bias(dev: Sequence[Passage]) -> float:
    """Return the bias on O that gives the best F1. Unseen entities tend to be tagged O."""
    gold = [set(passage.gold) for passage in dev]
    scores = []
    for bias in _BIASES:
        predicted = [set(passage.predicted(bias)) for passage in dev]
        hits = sum(len(one & other) for one, other in zip(gold, predicted, strict=True))
        scores.append(2 * hits / sum(map(len, [*gold, *predicted])))
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), [0.25, 0.5, 0.25], mode="valid")
    return float(_BIASES[np.argmax(smoothed - _COST_OF_BIAS * np.abs(_BIASES))])
