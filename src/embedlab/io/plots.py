"""Matplotlib helpers that give all plots one style, whatever the user's `matplotlibrc` says."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from embedlab.numeric.confusion import Confusion, margins

_STYLE = {"text.parse_math": False, "savefig.dpi": 110, "savefig.bbox": "tight"}

_MAX_LABELS, _MAX_CHARACTERS = 30, 40


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches, and save it to `path` when the block ends.

    Math parsing is off, so that a label such as `$x$` is drawn as it is written.
    """
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The font lacks some scripts. The tables beside a picture have every label.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height))
        yield figure
        figure.savefig(path)


def shortened(label: str, length: int) -> str:
    """Return a label that fits one line: its middle is cut if it is longer than `length`."""
    if len(label) > length:
        label = f"{label[: length // 2]}…{label[1 - length // 2 :]}"
    return "".join(c if c.isprintable() else "·" for c in label)


def draw_confusion(confusion: Confusion, title: str, path: Path) -> None:
    """Save a picture of the most frequent labels' confusion matrix at `path`.

    A cell shows its count, and is shaded by its share of the gold label's row.
    """
    gold, predicted = margins(confusion)
    labels = [label for label, _ in (gold + predicted).most_common(_MAX_LABELS)]
    counts = np.array([[confusion[gold_label, tag] for tag in labels] for gold_label in labels])
    shares = counts / np.array([max(gold[label], 1) for label in labels])[:, None]
    if len(labels) < len(gold + predicted):
        title += f", the {len(labels)} most frequent of {len(gold + predicted):,} labels"

    side = 2 + 0.35 * len(labels)
    with drawing(path, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
        names = [shortened(label, _MAX_CHARACTERS) for label in labels]
        axes.set_xticks(range(len(labels)), names, rotation=90)
        axes.set_yticks(range(len(labels)), names)
        axes.set(xlabel="predicted", ylabel="gold", title=title)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(
                column, row, counts[row, column], ha="center", va="center", size=7, color=colour
            )
