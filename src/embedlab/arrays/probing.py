"""A linear classifier on the arrays: how much the features say about the labels."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from embedlab.arrays.dataset import Dataset
from embedlab.arrays.program import literal
from embedlab.arrays.settings import ProbeSettings
from embedlab.core.blocks import row_blocks
from embedlab.core.errors import EmbedlabError
from embedlab.core.fixed_point import rounded
from embedlab.core.ranges import array_range
from embedlab.core.reporter import Metrics

log = logging.getLogger(__name__)

MAX_CLASSES = 10_000
_PROGRAM = """\
// A linear classifier of {features} features into {classes} classes.
let X = ({features}, 1) in [{X}] in
let W = ({features}, {classes}) in [{W}] in
let B = (1, {classes}) in [{B}] in
let XX = reshape(X, (1, {features}), (1, 2)) in
argmax(XX * W + B)
"""


@dataclass(frozen=True)
class Probe:
    weights: NDArray[np.float32]
    """[features, classes]"""
    bias: NDArray[np.float32]
    """[1, classes]"""
    labels: NDArray[Any]
    """[classes]: the label that each column of scores stands for."""
    data_range: list[float]

    def predict(self, features: NDArray[Any], bits: int | None = None) -> NDArray[Any]:
        """A label for each row. With `bits`, inputs and weights are fixed point; sums are wide."""
        weights, bias = (rounded(p, bits) if bits else p for p in (self.weights, self.bias))
        best = []
        for _, block in row_blocks(features):
            inputs = block.astype(np.float64)
            inputs = rounded(inputs, bits, self.data_range).astype(np.float64) if bits else inputs
            best.append((inputs @ weights + bias).argmax(axis=1))
        return self.labels.take(np.concatenate(best))

    def save(self, folder: Path) -> None:
        np.save(folder / "W.npy", self.weights)
        np.save(folder / "B.npy", self.bias)
        ranges = {"X": self.data_range, "W": array_range(self.weights), "B": array_range(self.bias)}
        bounds = {name: ", ".join(map(literal, pair)) for name, pair in ranges.items()}
        features, classes = self.weights.shape
        text = _PROGRAM.format(features=features, classes=classes, **bounds)
        (folder / "program.sd").write_bytes(text.encode())


def label_column(data: Dataset, settings: ProbeSettings) -> int:
    if not data.outputs:
        raise EmbedlabError("a probe needs labels, so `outputs` cannot be 0.")
    number = settings.label_column or (1 if data.outputs == 1 else None)
    if number is None or number > data.outputs:
        raise EmbedlabError(
            f"the arrays have {data.outputs} label column(s). Set `label_column` to the one to "
            "learn, counted from 1."
        )
    return number - 1


def fit(data: Dataset, settings: ProbeSettings) -> Probe:
    """Multinomial logistic regression on the training set."""
    data_range = data.feature_range()
    train, path = data.arrays["train"], data.paths["train"]
    present, targets = np.unique(train[:, label_column(data, settings)], return_inverse=True)
    _check_classes(present, path)

    # One spread for all columns frees the penalty from the features' unit. A spread for each
    # would give nearly constant columns huge weights, which fixed point cannot afford.
    features = train[:, data.outputs :].astype(np.float64)
    if not (varying := (features != features[0]).any(axis=0)).any():
        raise EmbedlabError("every example has the same features: nothing can be learnt.", path)
    features -= (centre := features.mean(axis=0))
    spreads = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))[varying]
    features /= (spread := np.median(spreads))
    if spreads.max() > 30 * np.quantile(spreads, 0.25):
        log.warning("The features are on very different scales. `arrays normalise` may help.")
    model = LogisticRegression(C=1 / settings.regularisation, max_iter=settings.iterations)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(features, targets)
    if model.n_iter_.max() >= settings.iterations:
        log.warning("The probe has not converged. Normalise the arrays, or raise `iterations`.")

    weights = model.coef_.T / spread
    learnt = np.vstack([weights, model.intercept_ - centre @ weights])
    if len(present) == 2:  # scikit-learn keeps only the difference of the two scores
        learnt = learnt * [-0.5, 0.5]
    labels, columns = _numbered(present.astype(np.int64), learnt)
    return Probe(columns[:-1].astype("f4"), columns[-1:].astype("f4"), labels, data_range)


def score(probe: Probe, data: Dataset, column: int) -> Metrics:
    def accuracy(name: str, bits: int | None = None) -> float:
        array = data.arrays[name]
        return float(np.mean(probe.predict(array[:, data.outputs :], bits) == array[:, column]))

    present, counts = np.unique(data.arrays["train"][:, column], return_counts=True)
    majority = data.arrays["test"][:, column] == present[counts.argmax()]
    return {
        "classes": len(present),
        "train/accuracy": accuracy("train"),
        "test/accuracy": accuracy("test"),
        "test/majority_accuracy": float(majority.mean()),
        **{f"test/accuracy_{bits}bit": accuracy("test", bits) for bits in (16, 8)},
    }


def _check_classes(present: NDArray[Any], path: Path) -> None:
    values = present.astype(np.float64)
    if len(odd := values[(values != np.rint(values)) | (np.abs(values) > 2**53)]):
        message = f"the label {odd[0]:g} is not a class number. A probe learns classes only."
        raise EmbedlabError(message, path)
    if not 2 <= len(present) <= MAX_CLASSES:
        message = f"a probe needs 2 to {MAX_CLASSES:,} classes, and this has {len(present):,}."
        raise EmbedlabError(message, path)


def _numbered(
    present: NDArray[np.int64], learnt: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Labels and their columns, [features + 1, classes], with the bias as the last row.

    SeeDot compares a column's index with the label, so numbers that training lacks get a column.
    """
    if present[0] < 0 or present[-1] >= 2 * len(present) + 100:
        log.warning(
            "The labels are not numbered from 0, so the program's answer is a place in "
            "classes.json. `arrays build -S classes=true` numbers them."
        )
        return present, learnt
    # Just under the mean of the real scores: it never wins, and hardly widens a range.
    filler = learnt.mean(axis=1, keepdims=True)
    filler[-1] -= 1
    columns = filler.repeat(present[-1] + 1, axis=1)
    columns[:, present] = learnt
    return np.arange(present[-1] + 1), columns
