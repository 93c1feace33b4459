"""Fit a linear probe: logistic regression that measures how well the features predict the labels.

See Alain and Bengio (2016), "Understanding intermediate layers using linear classifier probes".
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.data.dataset import IDS_CHECKED, Dataset, holds_normalised, leakage_flags
from embedlab.arrays.data.leaks import copied_rows, is_leaking_row_number, require_new_rows
from embedlab.arrays.normalising import Statistics, is_constant
from embedlab.arrays.probing.probe import Probe
from embedlab.arrays.probing.regression import choose_penalty, fit_regression
from embedlab.arrays.settings import ProbeSettings
from embedlab.errors import EmbedlabError

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
_LOGIT_TOLERANCE = 1e-3
"""The weights are stored as float32 if that changes no logit by more than about this."""


def label_column(data: Dataset, settings: ProbeSettings) -> int:
    """Return the index, from 0, of the label column that the probe learns."""
    if not data.outputs:
        raise EmbedlabError("a probe needs labels, so `outputs` cannot be 0.")
    number = settings.label_column
    if number is None and data.outputs == 1:
        number = 1
    if number is None or number > data.outputs:
        raise EmbedlabError(
            f"the arrays have {data.outputs} label column(s). Set `label_column` to the one to "
            "learn, counted from 1."
        )
    return number - 1


def feature_columns(data: Dataset, settings: ProbeSettings) -> NDArray[np.intp]:
    """Return the indices of the arrays' columns that the probe learns from."""
    columns = np.arange(data.outputs, data.outputs + data.features)
    skipped = [number - 1 for number in settings.skip_columns or ()]
    if not set(skipped) < set(columns.tolist()):
        raise EmbedlabError(
            f"the features are the columns {columns[0] + 1} to {columns[-1] + 1}, and "
            "`skip_columns` can list only some of those."
        )
    return np.setdiff1d(columns, skipped).astype(np.intp)


def scored_rows(data: Dataset, settings: ProbeSettings) -> NDArray[np.bool_]:
    """Mark the test rows [test rows] that are scored: those that copy no training row."""
    if settings.keep_copies:
        return np.ones(len(data.arrays["test"]), bool)
    copies = copied_rows(data.arrays["train"], data.arrays["test"], feature_columns(data, settings))
    require_new_rows(copies, data.paths["test"])
    return ~copies


def fit(data: Dataset, settings: ProbeSettings) -> Probe:
    """Fit multinomial logistic regression to the training set.

    The features are standardised for the fit. That is then folded into the weights, so the probe
    takes the features as they are in `data`.
    """
    data_range = data.feature_range()
    train, path = data.arrays["train"], data.paths["train"]
    seen_labels, targets = np.unique(train[:, label_column(data, settings)], return_inverse=True)
    _check_classes(seen_labels, path)

    used = feature_columns(data, settings)
    _refuse_row_numbers(data, used, targets, settings)
    features = np.ascontiguousarray(train[:, used], np.float64)
    centre, scales = _centre_and_scale(features, train.dtype, path)
    penalty = settings.regularisation or choose_penalty(features, targets)
    model = fit_regression(features, targets, penalty, settings.iterations)

    weights = model.coef_.T / scales[:, None]
    # Skipped features keep a weight of 0, and the last row is the bias.
    parameters = np.zeros((data.features + 1, weights.shape[1]))
    parameters[used - data.outputs] = weights
    parameters[-1] = model.intercept_ - centre @ weights
    if len(seen_labels) == 2:  # scikit-learn stores only the difference of the two logits.
        parameters = parameters * [-0.5, 0.5]
    labels, columns = _index_by_label(seen_labels.astype(np.int64), parameters)
    # With a feature far from 0, such as a Unix time, a logit is a small difference of huge terms.
    rounding = (np.abs(centre) @ np.abs(weights)).max() * np.finfo(np.float32).eps
    if rounding < _LOGIT_TOLERANCE and np.abs(columns).max() < np.finfo(np.float32).max:
        columns = columns.astype(np.float32)
    is_learnt = np.isin(labels, seen_labels)
    return Probe(columns[:-1], columns[-1:], labels, is_learnt, penalty, data_range)


def _refuse_row_numbers(
    data: Dataset, columns: NDArray[np.intp], targets: NDArray[np.intp], settings: ProbeSettings
) -> None:
    """Raise an error if a feature is a row number that leaks the labels.

    Users' own arrays have no column names, so an id can be recognised only by its values.
    """
    folder = data.paths["train"].parent
    if IDS_CHECKED in leakage_flags(folder):
        return
    statistics = Statistics.load(folder) if holds_normalised(folder) else None
    for column in columns.tolist():
        if column + 1 in (settings.keep_columns or ()):
            continue
        values = data.arrays["train"][:, column].astype(np.float64)
        if statistics:
            feature = column - data.outputs
            values = values * statistics.std[feature] + statistics.mean[feature]
        if is_leaking_row_number(values, targets[:, None]):
            raise EmbedlabError(
                f"column {column + 1} (counted from 1) numbers the rows, and their order gives the "
                "labels away. List it in `skip_columns` if it is an id, or in `keep_columns` if it "
                "is a real feature.",
                data.paths["train"],
            )


def _centre_and_scale(
    features: NDArray[np.float64], dtype: np.dtype[Any], path: Path
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Standardise `features` [examples, features] in place, and return the centres and scales.

    The penalty then treats all features alike, whatever their units.
    """
    first = features[0].copy()
    features -= first  # A constant column is now exactly 0.
    mean = features.mean(axis=0)
    features -= mean
    scales = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
    constant = is_constant(first + mean, scales, dtype)
    if constant.all():
        raise EmbedlabError("every example has the same features: nothing can be learnt.", path)
    features[:, constant], scales[constant] = 0, 1
    # An outlier inflates the deviation, which would squeeze the feature's other values together.
    # So the scale is the range from the 10th to the 90th percentile, where that is smaller.
    inner_range = np.array([np.ptp(np.quantile(column, [0.1, 0.9])) for column in features.T])
    scales = np.where(inner_range > 0, inner_range.clip(scales / 10, scales), scales)
    features /= scales
    return first + mean, scales


def _check_classes(seen_labels: NDArray[Any], path: Path) -> None:
    """Raise an error unless the distinct labels are whole numbers, and not too many."""
    values = seen_labels.astype(np.float64)
    invalid = values[(values != np.rint(values)) | (np.abs(values) > 2**53)]
    if len(invalid):
        message = f"the label {invalid[0]:g} is not a class number. A probe learns classes only."
        raise EmbedlabError(message, path)
    if not 2 <= len(seen_labels) <= MAX_CLASSES:
        message = f"a probe needs 2 to {MAX_CLASSES:,} classes, and this has {len(seen_labels):,}."
        raise EmbedlabError(message, path)


def _index_by_label(
    seen_labels: NDArray[np.int64], parameters: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the labels [classes] and parameters [features + 1, classes], indexed by label.

    SeeDot compares the argmax's index with the label. So each class number that the training set
    lacks gets a filler column, unless the labels are negative or too sparse for that.
    """
    if seen_labels[0] < 0 or seen_labels[-1] >= 2 * len(seen_labels) + 100:
        log.warning(
            "The labels are not numbered from 0, so the program's answer is an index into "
            "classes.json. `arrays build -S classes=true` numbers them."
        )
        return seen_labels, parameters
    # A filler's logit is just under the mean logit: it never wins, and hardly widens a range.
    filler = parameters.mean(axis=1, keepdims=True)
    filler[-1] -= 1
    columns = filler.repeat(seen_labels[-1] + 1, axis=1)
    columns[:, seen_labels] = parameters
    return np.arange(seen_labels[-1] + 1), columns
