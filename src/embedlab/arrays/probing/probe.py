"""A fitted linear probe, and the SeeDot program that applies it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.seedot.program import literal
from embedlab.numeric.bounds import array_range
from embedlab.numeric.fixed_point import rounded
from embedlab.numeric.memmap import row_blocks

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
    """A fitted linear classifier, whose logits are `features @ weights + bias`."""

    weights: NDArray[np.floating[Any]]
    """The weights, [features, classes]."""
    bias: NDArray[np.floating[Any]]
    """The bias, [1, classes]."""
    labels: NDArray[Any]
    """The label that each column of logits stands for, [classes]."""
    is_learnt: NDArray[np.bool_]
    """Which columns are classes of the training set, [classes]. The others only fill gaps."""
    regularisation: float
    """The weight of the L2 penalty that it was fitted with."""
    data_range: list[float]
    """The [min, max] of the features, which sets their fixed-point scale."""

    def predict(self, features: NDArray[Any], bits: int | None = None) -> NDArray[Any]:
        """Return the predicted label [rows] for each row of `features` [rows, features].

        With `bits`, the inputs and weights are first rounded to fixed point of that width. The
        sums keep their full precision.
        """
        weights, bias = self.weights, self.bias
        if bits:
            weights, bias = rounded(weights, bits), rounded(bias, bits)
        best = []
        for _, block in row_blocks(features):
            inputs = block.astype(np.float64)
            if bits:
                inputs = rounded(inputs, bits, self.data_range).astype(np.float64)
            logits = inputs @ weights + bias
            best.append(logits.argmax(axis=1))
        return self.labels.take(np.concatenate(best))

    def probabilities(self, features: NDArray[Any]) -> NDArray[np.float64]:
        """Return the probabilities [rows, learnt classes] for `features` [rows, features]."""
        return softmax((features.astype(np.float64) @ self.weights + self.bias)[:, self.is_learnt])

    def save(self, folder: Path) -> None:
        """Write `W.npy`, `B.npy` and the SeeDot program that applies them."""
        np.save(folder / "W.npy", self.weights)
        np.save(folder / "B.npy", self.bias)
        ranges = {"X": self.data_range, "W": array_range(self.weights), "B": array_range(self.bias)}
        bounds = {name: ", ".join(map(literal, pair)) for name, pair in ranges.items()}
        features, classes = self.weights.shape
        text = _PROGRAM.format(features=features, classes=classes, **bounds)
        (folder / "program.sd").write_bytes(text.encode())


def softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the probabilities for `logits` [rows, classes]."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
