"""Multinomial logistic regression, with its penalty chosen by cross-validation."""

import logging
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from embedlab.io.splits import content_hashes

log = logging.getLogger(__name__)

_PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0)
_FOLDS = 5
_ENOUGH_ROWS = 1000
"""Further folds are scored only until this many rows have been."""
_TRIAL_ITERATIONS = 100


def fit_regression(
    features: NDArray[np.float64], targets: NDArray[np.intp], penalty: float, iterations: int
) -> Any:
    """Return scikit-learn's model for `features` [rows, features] and class numbers [rows]."""
    model = LogisticRegression(C=1 / penalty, max_iter=iterations)
    _fit_quietly(model, features, targets)
    if model.n_iter_.max() >= iterations:
        log.warning("The probe has not converged. Raise `iterations`.")
    return model


def choose_penalty(features: NDArray[np.float64], targets: NDArray[np.intp]) -> float:
    """Return the L2 penalty whose probabilities best predict held-out training rows.

    With hundreds of features, a weak penalty fits the training set perfectly, and the probe is then
    sure of its mistakes. The search starts from the strongest, and stops when the loss rises.
    """
    folds = [
        (LogisticRegression(max_iter=_TRIAL_ITERATIONS, warm_start=True), fitted, scored)
        for fitted, scored in _folds(features, targets)
    ]
    if not folds:
        return _PENALTIES[-1]
    best, least_loss = _PENALTIES[0], np.inf
    for penalty in _PENALTIES:
        loss = 0.0
        for model, fitted, scored in folds:
            _fit_quietly(model.set_params(C=1 / penalty), features[fitted], targets[fitted])
            probabilities = model.predict_proba(features[scored])
            columns = model.classes_.searchsorted(targets[scored])
            loss -= np.log(probabilities[np.arange(len(columns)), columns].clip(min=1e-12)).sum()
        if loss > least_loss:
            break
        best, least_loss = penalty, loss
    return best


def _folds(
    features: NDArray[np.float64], targets: NDArray[np.intp]
) -> list[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """Return masks [rows] of the rows to fit and of those to score. Equal rows share a fold."""
    # Ranks within a column do not depend on its unit, and so neither do the folds.
    ranks = [np.unique(column, return_inverse=True)[1] for column in features.T[:32]]
    fold_of_row = content_hashes((row.tobytes().hex() for row in np.stack(ranks, 1)), 0) % _FOLDS
    folds, rows = [], 0
    for fold in range(_FOLDS):
        fitted = fold_of_row != fold
        scored = ~fitted & np.isin(targets, targets[fitted])
        if rows < _ENOUGH_ROWS and scored.any() and len(np.unique(targets[fitted])) > 1:
            folds.append((fitted, scored))
            rows += int(scored.sum())
    return folds


def _fit_quietly(model: Any, features: NDArray[np.float64], targets: NDArray[np.intp]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(features, targets)
