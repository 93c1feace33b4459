"""Flatten a run into named fields for tables, and describe how it was evaluated."""

import json
from collections.abc import Iterable
from typing import Any

from embedlab.tracking.records import RunRecord


def ranking_restrictions(runs: Iterable[RunRecord]) -> list[str]:
    """Return the restrictions under which these runs were ranked, such as `sampled_queries.2000`.

    A restricted ranking has metrics named `SPLIT/RESTRICTION/METRIC`.
    """
    restrictions = set()
    for run in runs:
        for name in run.metrics:
            if name.endswith("/mean_rank") and name.count("/") > 1:
                restrictions.add(name.partition("/")[2].removesuffix("/mean_rank"))
    return sorted(restrictions)


def overall_metrics(metrics: Iterable[str], runs: Iterable[RunRecord]) -> list[str]:
    """Return the metrics that cover a whole split, leaving out per-relation and per-label ones."""
    qualifiers = ("", *ranking_restrictions(runs))
    return [name for name in metrics if "/".join(name.split("/")[1:-1]) in qualifiers]


def evaluation_protocol(run: RunRecord) -> str | None:
    """Describe how the run's evaluation differed from the standard one, or return None.

    Scores are comparable only between runs that have the same description.
    """

    def has(metric: str) -> bool:
        return any(key.endswith(f"/{metric}") for key in run.metrics)

    from_text = run.settings.get("raw") is True or run.settings.get("gold_preproc") is False
    differences = []
    if from_text and has("words_f"):  # A corpus may have no raw text to evaluate on.
        differences.append("from raw text")
    if run.settings.get("ignore_punctuation") is True and has("las"):
        differences.append("without punctuation")
    differences += [f"with {restriction}" for restriction in ranking_restrictions([run])]
    return " and ".join(differences) or None


def run_metadata(run: RunRecord) -> dict[str, Any]:
    """Return the run's metadata, such as its id, status, commit and main input."""
    data = [run.inputs[role] for role in ("graph", "corpus", "source") if role in run.inputs]
    inputs = data or list(run.inputs.values())
    main_input = inputs[0] if inputs else None
    return {
        "run_id": run.id,
        "name": run.name,
        "kind": run.kind,
        "status": run.status,
        "started": run.started,
        "experiment": run.tags.get("dvc.exp_name"),
        "commit": run.commit,
        "data": main_input.path if main_input else None,
        "data_hash": main_input.hash if main_input else None,
        "output": run.tags.get("output.path"),
        "scoring": evaluation_protocol(run),
    }


def fields(run: RunRecord, *, tags: bool = False) -> dict[str, Any]:
    """Return the run's metadata, settings and metrics as one flat row.

    A setting whose name is already taken becomes `settings.NAME`. With `tags`, each MLflow tag is
    included as `tags.NAME`.
    """
    row = run_metadata(run)
    taken = {*row, *run.metrics}
    for key, value in run.settings.items():
        row[f"settings.{key}" if key in taken else key] = value
    row |= run.metrics
    if tags:
        row |= {f"tags.{key}": value for key, value in run.tags.items()}
    return row


def over_seeds(run: RunRecord, metric: str) -> tuple[float, float] | None:
    """Return a metric's mean and standard deviation, if the run has them from several seeds."""
    mean, deviation = run.metrics.get(f"{metric}_mean"), run.metrics.get(f"{metric}_std")
    return None if mean is None or deviation is None else (mean, deviation)


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
