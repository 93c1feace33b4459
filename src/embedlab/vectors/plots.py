"""Plot an embedding table in two dimensions, using principal component analysis (PCA)."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import NDArray

from embedlab.io.plots import drawing, shortened
from embedlab.numeric.memmap import take_rows
from embedlab.vectors.export import ExportTable

MAX_POINTS, MAX_VALUES = 3000, 2**21
MAX_CLASSES = 14
MAX_NAMES = 40
MAX_CHARACTERS = 24
_LABEL_SIZE = (0.17, 0.035)
"""A point's label takes up this fraction of the plot's width and height."""

_TAB20 = [colormaps["tab20"](index) for index in [*range(0, 20, 2), *range(1, 20, 2)]]
_COLOURS = [colour for colour in _TAB20 if len(set(colour[:3])) > 1]  # Grey is for other classes.


def draw_table(table: ExportTable, title: str, path: Path, total: int | None = None) -> None:
    """Save a scatter plot of sampled rows on their first two principal components.

    The points of the most frequent classes are coloured. If the table is itself a sample, `total`
    is the number of rows that it was drawn from.
    """
    matrix = table.vectors.matrix
    count = min(len(matrix), MAX_POINTS, max(MAX_VALUES // matrix.shape[1], 3))
    rows = np.sort(np.random.default_rng(0).choice(len(matrix), count, replace=False))
    sample = take_rows(matrix, rows)
    finite = np.isfinite(sample).all(axis=1)
    points, variance_ratios = pca_projection(sample[finite])
    labels = [table.vectors.labels[row] for row in rows[finite].tolist()]
    classes = [table.classes.get(label) for label in labels]
    common = [name for name, _ in Counter(filter(None, classes)).most_common(MAX_CLASSES)]

    with drawing(path, 10, 7.5) as figure:
        axes = figure.add_axes((0.1, 0.07, 0.68 if common else 0.87, 0.87))
        colours = dict(zip(common, _COLOURS, strict=False))
        rest = (0.7, 0.7, 0.7, 1.0) if common else _COLOURS[0]
        shades = [colours.get(name or "", rest) for name in classes]
        size = 9 if count > 200 else 30
        axes.scatter(points[:, 0], points[:, 1], s=size, c=shades or None, alpha=0.75, linewidths=0)
        if common:
            marks = [axes.scatter([], [], s=30, color=colours[name]) for name in common]
            # Matplotlib hides a legend entry that starts with `_`, so a space comes first.
            names = [f" {shortened(name, MAX_CHARACTERS)}" for name in common]
            figure.legend(marks, names, loc="center right", frameon=False)
        _label_points(axes, points, labels)
        axes.set_title(f"{title}: {len(labels):,} of {total or len(matrix):,} rows")
        axes.set_xlabel(f"first principal component ({variance_ratios[0]:.0%} of the variance)")
        axes.set_ylabel(f"second ({variance_ratios[1]:.0%})")


def pca_projection(rows: NDArray[np.float32]) -> tuple[NDArray[np.float64], list[float]]:
    """Return the PCA coordinates [rows, 2], and the explained variance ratio of each axis."""
    from sklearn.utils.extmath import randomized_svd

    points, variance_ratios = np.zeros((len(rows), 2)), np.zeros(2)
    centred = rows - rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)
    total = np.square(centred).sum()
    if total:
        left, singular_values, _ = randomized_svd(centred, min(2, *rows.shape), random_state=0)
        points[:, : len(singular_values)] = left * singular_values
        variance_ratios[: len(singular_values)] = singular_values**2 / total
    return points, variance_ratios.tolist()


def _label_points(axes: Axes, points: NDArray[np.float64], labels: list[str]) -> None:
    """Label the points in order, skipping those whose label would overlap an earlier one."""
    axes.autoscale_view()
    named = np.empty((0, 2))
    for place, point, label in zip(axes.transLimits.transform(points), points, labels, strict=True):
        has_room = (np.abs(named - place) > _LABEL_SIZE).any(axis=1).all()
        if len(named) < MAX_NAMES and has_room:
            named = np.vstack([named, place])
            text = shortened(label, MAX_CHARACTERS)
            axes.text(point[0], point[1], text, size=8, ha="center", va="bottom", clip_on=True)
