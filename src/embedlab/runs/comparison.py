"""Compare runs side by side: what differs between them, and how they scored."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from embedlab.artifacts.fingerprints import from_tags
from embedlab.artifacts.manifest import MANIFEST
from embedlab.artifacts.paired_scores import buckets_from_tags, paired_p_value
from embedlab.errors import EmbedlabError, suggest
from embedlab.jobs.runtime.inputs import is_mlflow_uri
from embedlab.jobs.runtime.store import open_history, project_on_server
from embedlab.project.hashes import output_hash
from embedlab.runs.fields import evaluation_protocol, over_seeds
from embedlab.runs.leaderboard import main_scores
from embedlab.tracking.journal import PROJECT_TAG
from embedlab.tracking.records import RunRecord

if TYPE_CHECKING:
    from embedlab.tracking.history import History

log = logging.getLogger(__name__)

Columns = dict[str, list[Any]]
"""A table that maps each name to one value for each run. None marks a run without a value."""


@dataclass(frozen=True)
class Comparison:
    """The result of `embedlab runs compare`."""

    runs: list[RunRecord]
    origins: Columns
    """The inputs, command, status, evaluation protocol, commit and version, where they differ."""
    settings: Columns
    """The settings that differ between the runs."""
    metrics: Columns
    """Every metric that any of the runs has."""
    unequal_splits: list[str]
    """The splits, such as `test`, whose examples were not the same in every run."""
    paired_tests: list[dict[str, Any]]
    """For each MRR and each run after the first, the difference and whether it is beyond noise."""
    seed_tests: list[dict[str, Any]]
    """The same for each mean over seeds, where both runs have one."""
    link: str
    """The URL of the same comparison in the MLflow UI."""
    needs_ui: bool
    """Whether the link works only while `embedlab ui` is running."""


def compare(references: Sequence[str], port: int) -> Comparison:
    """Compare the referenced runs, and warn if their scores are not comparable.

    `port` is the port of `embedlab ui`, for the link.
    """
    history = open_history()
    from embedlab.tracking import ui

    known = history.runs()
    referenced = [_find_run(reference, known, history) for reference in references]
    runs = list({run.id: run for run in referenced}.values())
    if len(runs) < 2:
        raise EmbedlabError("name at least two different runs. `embedlab runs list` shows them.")
    hashes = _differing([_input_hashes(run) for run in runs])
    origins: Columns = {
        f"input {role}": [_describe_input(run, role) for run in runs] for role in hashes
    }
    origins |= _differing([_origin(run) for run in runs])
    if "scoring" in origins:
        protocols = (f"{run.id[:8]} {evaluation_protocol(run) or 'as usual'}" for run in runs)
        log.warning(
            "The runs were evaluated in different ways, so their scores are not comparable: %s.",
            ", ".join(protocols),
        )
    return Comparison(
        runs,
        origins,
        _differing([run.settings for run in runs]),
        _columns([run.metrics for run in runs]),
        _unequal_splits(runs),
        _paired_tests(runs),
        _seed_tests(runs),
        ui.comparison_link(history.store, runs, port),
        needs_ui=not ui.is_tracking_server(history.store),
    )


def _paired_tests(runs: list[RunRecord]) -> list[dict[str, Any]]:
    """Test each later run against the first, wherever both scored the same triples."""
    first, *others = runs
    rows = []
    for metric, baseline in sorted(buckets_from_tags(first.tags).items()):
        split = metric.rpartition("/")[0]
        for run in others:
            buckets = buckets_from_tags(run.tags).get(metric)
            has_seed_test = over_seeds(first, metric) and over_seeds(run, metric)
            if buckets and _scored_alike(first, run, split) and not has_seed_test:
                difference, p_value = (
                    sum(buckets) - sum(baseline),
                    paired_p_value(baseline, buckets),
                )
                rows.append(_test_row(metric, run, first, difference, p_value))
    return rows


def _seed_tests(runs: list[RunRecord]) -> list[dict[str, Any]]:
    """Test each later run's means over seeds against the first's, by Welch's t-test."""
    first, *others = runs
    rows = []
    for metric, run in product(main_scores(first.kind, runs), others):
        own, baseline = over_seeds(run, metric), over_seeds(first, metric)
        if own and baseline and _scored_alike(first, run, metric.rpartition("/")[0]):
            from scipy.stats import ttest_ind_from_stats

            samples = *own, run.settings["seeds"], *baseline, first.settings["seeds"]
            difference = own[0] - baseline[0]
            p_value = ttest_ind_from_stats(*samples, equal_var=False).pvalue if difference else 1
            rows.append(_test_row(f"{metric}_mean", run, first, difference, float(p_value)))
    return rows


def _scored_alike(first: RunRecord, second: RunRecord, split: str) -> bool:
    return from_tags(first.tags).get(split) == from_tags(second.tags).get(split)


def _test_row(
    metric: str, run: RunRecord, first: RunRecord, difference: float, p_value: float
) -> dict[str, Any]:
    names = {"metric": metric, "run": run.id[:8], "against": first.id[:8]}
    return names | {"difference": difference, "p_value": p_value, "beyond_noise": p_value < 0.05}


def _origin(run: RunRecord) -> dict[str, str | None]:
    return {
        "kind": run.kind,
        "status": run.status,
        "scoring": evaluation_protocol(run),
        "commit": run.commit[:8] if run.commit else None,
        "version": run.tags["embedlab.version"],
    }


def _input_hashes(run: RunRecord) -> dict[str, str]:
    return {role: run_input.hash for role, run_input in run.inputs.items()}


def _find_run(reference: str, runs: list[RunRecord], history: "History") -> RunRecord:
    """Find a run by its model's URI, a prefix of its id, its output folder or one of its names."""
    if is_mlflow_uri(Path(reference)):
        from embedlab.tracking.store.uris import resolve

        reference = resolve(history.store, Path(reference)).run_id or reference
    found = [run for run in runs if run.id.startswith(reference)]
    if found and len(reference) >= 4:
        return _require_one(reference, found)
    if reference and Path(reference, MANIFEST).is_file():
        return _find_by_output(Path(reference), runs)
    if project := project_on_server():  # Other projects may use the same names.
        runs = [run for run in runs if run.tags.get(PROJECT_TAG) == project]
    found = [run for run in runs if reference in _names(run)]
    if not found:
        known_names = {name for run in runs for name in _names(run)}
        hint = suggest(reference, sorted(known_names))
        raise EmbedlabError(f"there is no run {reference!r}.{hint}")
    # The stages before and after a training may share its name, so prefer the training.
    trainings = [run for run in found if run.kind.endswith(" train")]
    return _require_one(reference, trainings or found)


def _find_by_output(folder: Path, runs: list[RunRecord]) -> RunRecord:
    """Find the run that wrote this content, preferring one that wrote it to this very path."""
    digest = output_hash(folder)
    found = [run for run in runs if run.tags.get("output.hash") == digest]
    if not found:
        raise EmbedlabError("no run in the store made this.", folder)
    for run in found:
        if Path(run.tags["output.path"]) == folder:
            return run
    return found[0]


def _names(run: RunRecord) -> set[str]:
    """Return the run's display name, its job's name and its DVC experiment's name."""
    aliases = (run.tags.get("embedlab.name"), run.tags.get("dvc.exp_name"))
    return {run.name} | {alias for alias in aliases if alias}


def _require_one(reference: str, runs: list[RunRecord]) -> RunRecord:
    if len(runs) > 1:
        choices = "".join(f"\n  {run.id[:8]}  {run.started}  {run.name!r}" for run in runs[:10])
        raise EmbedlabError(f"{reference!r} matches {len(runs)} runs. Choose one by id:{choices}")
    return runs[0]


def _describe_input(run: RunRecord, role: str) -> str | None:
    found = run.inputs.get(role)
    return f"{found.path} ({found.hash[:8]})" if found else None


def _columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    keys = sorted({key for row in rows for key in row})
    return {key: [row.get(key) for row in rows] for key in keys}


def _differing(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Return the columns whose values are not the same in every row."""
    return {
        key: values
        for key, values in _columns(rows).items()
        if any(value != values[0] for value in values)
    }


def _unequal_splits(runs: list[RunRecord]) -> list[str]:
    """Return the splits whose fingerprints differ between the runs, and warn about each."""
    unequal = []
    for split, values in _columns([from_tags(run.tags) for run in runs]).items():
        groups: dict[str, list[str]] = {}
        for run, value in zip(runs, values, strict=True):
            if value:
                groups.setdefault(value, []).append(run.id[:8])
        if len(groups) > 1:
            unequal.append(split)
            sides = " against ".join(map(", ".join, groups.values()))
            log.warning("The %s sets differ, so those scores are not comparable: %s.", split, sides)
    return unequal
