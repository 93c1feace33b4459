"""Write a tagger's scores and mistakes as one HTML page that needs no other file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from embedlab.jobs.runtime.pages import write_page
from embedlab.tagger.evaluation.errors import Mistake, intervals, mistakes
from embedlab.tagger.evaluation.scoring import Scores, Tally

REPORT = "report.html"
_MAX_MISTAKES, _MAX_LABELS, _CONTEXT = 100, 100, 70


def write_report(folder: Path, by_split: Mapping[str, Scores]) -> None:
    """Write the page. Mistakes are shown for the first split, so that test can stay unseen."""
    studied = next((name for name, scores in by_split.items() if scores.passages), None)
    found = {}
    if studied:
        found = mistakes(by_split[studied].passages, by_split[studied].calibration)
    write_page(
        "tagger/report.html",
        folder / REPORT,
        splits={name: _tables(scores) for name, scores in by_split.items()},
        studied=studied,
        counts={kind: len(listed) for kind, listed in found.items()},
        mistakes={
            kind: list(map(_shown, listed[:_MAX_MISTAKES])) for kind, listed in found.items()
        },
    )


def _tables(scores: Scores) -> dict[str, Any]:
    """Return a split's overall scores, and the rows of each layer's table of labels."""
    layers: dict[str, list[dict[str, Any]]] = {}
    if "ents" in scores.tallies:
        layers["ner"] = [_row("All entities", scores.tallies["ents"])]
    for layer, label, tally in scores.label_tallies():
        if len(rows := layers.setdefault(layer, [])) < _MAX_LABELS:
            rows.append(_row(label, tally))
    metrics = scores.headline() | scores.calibration_metrics()
    return {"metrics": metrics, "layers": layers, "trained": scores.trained_sentences}


def _row(label: str, tally: Tally) -> dict[str, Any]:
    scores = zip(tally.scores(), intervals(tally), strict=True)
    return {"label": label, "support": tally.gold, "scores": list(scores)}


def _shown(mistake: Mistake) -> dict[str, Any]:
    """Return a mistake's context, cut into pieces that are or are not gold and predicted."""
    predicted = [mistake.predicted] if mistake.predicted else []
    edges = sorted({edge for span in (*mistake.gold, *predicted) for edge in span[:2]})
    start, end = max(edges[0] - _CONTEXT, 0), min(edges[-1] + _CONTEXT, len(mistake.text))
    pieces = [
        {
            "text": mistake.text[first:last],
            "gold": any(span.start <= first < span.end for span in mistake.gold),
            "predicted": any(span.start <= first < span.end for span in predicted),
        }
        for first, last in zip([start, *edges], [*edges, end], strict=True)
    ]
    return {
        "confidence": mistake.confidence,
        "gold": ", ".join(span.label for span in mistake.gold),
        "predicted": ", ".join(span.label for span in predicted),
        "pieces": pieces,
        "is_cut": (start > 0, end < len(mistake.text)),
    }
