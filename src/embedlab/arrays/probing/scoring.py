"""Score a probe: its accuracy in floating and fixed point, its probabilities, and each class."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.data.dataset import Dataset
from embedlab.arrays.probing.probe import Probe
from embedlab.numeric.calibration import calibration_error
from embedlab.numeric.confusion import Confusion, margins
from embedlab.numeric.memmap import row_blocks
from embedlab.reporter import Metrics


@dataclass(frozen=True)
class Scores:
    """A probe's results. Those by class are for the test set."""

    metrics: Metrics
    by_class: list[dict[str, Any]] = field(default_factory=list)
    confusion: Confusion = field(default_factory=Counter)
    """The number of test rows for each pair of a true and a predicted class."""


def score(
    probe: Probe,
    data: Dataset,
    column: int,
    scored: NDArray[np.bool_] | None,
    names: Mapping[int, str],
) -> Scores:
    """Score the probe on the label `column`, whose classes may have `names`.

    `scored` [test rows] marks the test rows that count. If it is None, there are no test metrics.
    """

    def predicted(name: str, bits: int | None = None) -> NDArray[Any]:
        return probe.predict(data.arrays[name][:, data.outputs :], bits)

    trained, true = (data.arrays[name][:, column] for name in ("train", "test"))
    seen_labels, counts = np.unique(trained, return_counts=True)
    metrics: Metrics = {"classes": len(seen_labels)}
    metrics["train/accuracy"] = float((predicted("train") == trained).mean())
    if scored is None:
        return Scores(metrics)
    answers = predicted("test")
    hits = {
        "test/accuracy": answers == true,
        "test/majority_accuracy": seen_labels[counts.argmax()] == true,
        "test/accuracy_16bit": predicted("test", 16) == true,
        "test/accuracy_8bit": predicted("test", 8) == true,
    }
    metrics |= {name: float(rows[scored].mean()) for name, rows in hits.items()}
    if copies := int((~scored).sum()):
        metrics["test/copies"] = copies
        metrics["test/accuracy_with_copies"] = float(hits["test/accuracy"].mean())

    def name_of(label: float) -> str:
        return names.get(int(label), str(int(label))) if label % 1 == 0 else str(label)

    pairs = zip(true[scored].tolist(), answers[scored].tolist(), strict=True)
    confusion = Counter((name_of(gold), name_of(answer)) for gold, answer in pairs)
    by_class = _by_class(confusion)
    metrics["test/macro_f1"] = float(np.mean([row["f1"] for row in by_class]))
    blocks = row_blocks(data.arrays["test"][:, data.outputs :])
    confidences = np.concatenate([probe.probabilities(block).max(axis=1) for _, block in blocks])
    is_right = hits["test/accuracy"]
    metrics["test/calibration_error"] = calibration_error(confidences[scored], is_right[scored])
    return Scores(metrics, by_class, confusion)


def _by_class(confusion: Confusion) -> list[dict[str, Any]]:
    """Return each class's scores, from the most frequent. A score with no cases is 0."""
    true, predicted = margins(confusion)
    return [
        {
            "class": name,
            "precision": confusion[name, name] / max(predicted[name], 1),
            "recall": confusion[name, name] / max(true[name], 1),
            "f1": 2 * confusion[name, name] / (true[name] + predicted[name]),
            "examples": true[name],
        }
        for name in sorted(true | predicted, key=lambda name: (-true[name], name))
    ]
