"""Pictures of a model's results."""

import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

MAX_RELATIONS = 40


def draw_by_relation(rows: list[dict[str, Any]], path: Path) -> None:
    """Bars of the last split's MRR in each direction, for the relations with the most queries."""
    split = rows[-1]["split"]
    cells = {(row["relation"], row["direction"]): row for row in rows if row["split"] == split}
    totals = {name: row["queries"] for (name, way), row in cells.items() if way == "both"}
    names = sorted(totals, key=totals.__getitem__, reverse=True)[: 1 + MAX_RELATIONS]

    figure = Figure(figsize=(9, 1.4 + 0.36 * len(names)), layout="constrained")
    axes = figure.subplots()
    for shift, direction in ((-0.2, "head"), (0.2, "tail")):
        values = [cells.get((name, direction), {"mrr": 0})["mrr"] for name in names]
        places = [place + shift for place in range(len(names))]
        axes.barh(places, values, height=0.4, label=f"predicting the {direction}")
    ticks = [f"{_short(name)} ({totals[name]:,})" for name in names]
    axes.set_yticks(range(len(names)), ticks, parse_math=False)
    axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), ylabel="relation (queries)")
    axes.set_xlabel(f"filtered MRR on {split}")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table beside it has the labels
        figure.savefig(path, dpi=110)


def _short(name: str | None) -> str:
    if name is None:
        return "all relations"
    return name if len(name) <= 48 else f"…{name[-47:]}"
