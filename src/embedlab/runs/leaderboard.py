"""Filter and rank the recorded runs, in one leaderboard for each command."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from embedlab.errors import EmbedlabError, suggest
from embedlab.jobs.runtime.store import recorded_runs
from embedlab.reporter import is_timing
from embedlab.runs.fields import as_text, fields, over_seeds, ranking_restrictions
from embedlab.tracking.journal import TRIAL_TAG
from embedlab.tracking.records import RunRecord

# The metrics that rank a leaderboard, by the command's first word and in order of priority.
# Validation metrics come first, since choosing a model by its test score would bias that score.
_TAGGER_SCORES = ("las", "ents_f", "upos", "xpos", "feats", "lemma", "sentences_f", "words_f")
_SCORES = {
    "kge": ("valid/mrr", "test/mrr", "test/hits_at_1", "test/hits_at_10"),
    "tagger": tuple(f"{split}/{name}" for split in ("dev", "test") for name in _TAGGER_SCORES),
    "arrays": ("test/accuracy",),
}
_TRIAL_SCORES = ("search/score",)
_PARTS_OF_JOBS = (" trial", " seed")
"""The endings of the kinds of run that are listed only on request: their job's run sums them up."""
_LOWER_IS_BETTER = ("loss", "mean_rank", "seconds", "error")
_MAX_COLUMNS = 5
"""A table shows at most this many settings, and at most this many scores."""

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "~": lambda text, part: part.casefold() in text.casefold(),
}

_Row = dict[str, Any]
"""One run's metadata, settings, metrics and tags, as `fields` returns them."""


@dataclass(frozen=True)
class Condition:
    """A filter on one field of a run, such as `dim>=128`.

    It is evaluated here and not by MLflow, so the user's text never becomes part of a query.
    """

    key: str
    operator_symbol: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a condition that is written as a key, an operator and a value."""
        operators = "|".join(_COMPARISONS)
        match = re.fullmatch(rf"([^<>=!~]+)({operators})(.*)", text, re.DOTALL)
        if not match:
            raise EmbedlabError(
                f"write KEY=VALUE, not {text!r}. The other operators are !=, <, <=, >, >= and ~."
            )
        return cls(match[1].strip(), match[2], match[3].strip())

    def matches(self, row: _Row) -> bool:
        """Return whether a run meets the condition. One that lacks the field meets only `!=`."""
        found = row.get(self.key)
        if found is None:
            return self.operator_symbol == "!="
        if self.operator_symbol == "~" or not _is_number(found):
            return _COMPARISONS[self.operator_symbol](as_text(found), self.value)
        try:
            return _COMPARISONS[self.operator_symbol](found, float(self.value))
        except ValueError:
            if self.operator_symbol in ("=", "==", "!="):
                return self.operator_symbol == "!="
            raise EmbedlabError(f"{self.key} is a number, and {self.value!r} is not.") from None


@dataclass(frozen=True)
class Leaderboard:
    """The ranked runs of one command that were all evaluated in the same way."""

    kind: str
    protocol: str | None
    """How the evaluation differed from the standard one, if it did."""
    runs: list[RunRecord]
    ranked_by: str | None
    """The field that decides the order, or None if the runs are ordered by time."""
    columns: list[str]
    """The fields to show in a table."""
    rows: Mapping[str, _Row]
    """All the fields of each run, by its id."""


def leaderboards(
    kind: str = "",
    conditions: Sequence[Condition] = (),
    *,
    sort: str | None = None,
    reverse: bool = False,
    top: int | None = None,
    show: Sequence[str] = (),
    all_projects: bool = False,
) -> list[Leaderboard]:
    """Return a leaderboard for each command and evaluation protocol. Training commands come last.

    Args:
        kind: Include only the commands that start with these words, such as `kge`.
        conditions: Include only the runs that meet all of these.
        sort: The field to rank by. By default, the command's validation scores are used.
        reverse: Whether to reverse the ranking.
        top: The number of runs to keep on each leaderboard. By default, all are kept.
        show: Extra fields to show as columns.
        all_projects: Whether to include the runs of other projects on the same server.
    """
    runs = recorded_runs(all_projects=all_projects)
    kinds = _matching_kinds(runs, kind)
    runs = [run for run in runs if run.kind in kinds]
    rows = {run.id: fields(run, tags=True) for run in runs}

    requested = [*show, *(condition.key for condition in conditions)]
    if sort:
        requested.append(sort)
    known = {key for row in rows.values() for key in row}
    for key in requested:
        if runs and key not in known:
            raise EmbedlabError(f"these runs have no {key!r}.{suggest(key, known)}")

    runs.sort(key=lambda run: (kinds.index(run.kind), rows[run.id]["scoring"] or ""))
    grouped: dict[tuple[str, str | None], list[RunRecord]] = {}
    for run in runs:
        if all(condition.matches(rows[run.id]) for condition in conditions):
            grouped.setdefault((run.kind, rows[run.id]["scoring"]), []).append(run)

    boards = []
    for (command, protocol), group in grouped.items():
        available = {key for run in group for key in rows[run.id]}
        if sort and sort not in available and len(kinds) > 1:
            continue
        scores = [key for key in _score_names(command, group) if key in available]
        sort_keys = [sort] if sort else (_validation_scores(scores) or scores)
        ranked = _ranked(group, rows, sort_keys, reverse)[:top]
        columns = [key for key in _columns(ranked, rows, scores, requested) if key in available]
        ranked_by = sort_keys[0] if sort_keys else None
        boards.append(Leaderboard(command, protocol, ranked, ranked_by, columns, rows))
    return boards


def main_scores(kind: str, runs: list[RunRecord]) -> list[str]:
    """Return the scores to show for runs of one command. The first is the one to rank them by."""
    available = {key for run in runs for key in run.metrics}
    return _displayed_scores([key for key in _score_names(kind, runs) if key in available])


def _matching_kinds(runs: list[RunRecord], prefix: str) -> list[str]:
    """Return the runs' commands that start with the whole words `prefix`, with trainings last."""
    kinds = sorted({run.kind for run in runs}, key=lambda name: (name.endswith(" train"), name))
    shown = [name for name in kinds if name == prefix or not name.endswith(_PARTS_OF_JOBS)]
    if not prefix:
        return shown
    matching = [name for name in shown if f"{name} ".startswith(f"{prefix} ")]
    if not matching:
        raise EmbedlabError(f"there are no runs of {prefix!r}.{suggest(prefix, kinds)}")
    return matching


def _columns(
    runs: list[RunRecord], rows: dict[str, _Row], scores: list[str], requested: list[str]
) -> list[str]:
    """Choose a table's columns: the name, settings, scores, requested fields and times."""
    columns = [
        "name",
        *_distinguishing_settings(runs, rows),
        *_displayed_scores(scores or _fallback_metrics(runs)),
    ]
    columns += [*requested, "train/seconds", "started"]
    if any(TRIAL_TAG in run.tags for run in runs):
        columns.append(f"tags.{TRIAL_TAG}")
    if any(run.status != "FINISHED" for run in runs):
        columns.append("status")
    return list(dict.fromkeys(columns))


def _score_names(kind: str, runs: list[RunRecord]) -> list[str]:
    """Return the command's ranking metrics, including their names under restricted rankings."""
    if kind.endswith(" trial"):
        return list(_TRIAL_SCORES)
    separators = ["/", *(f"/{restriction}/" for restriction in ranking_restrictions(runs))]
    standard = _SCORES.get(kind.partition(" ")[0], ())
    return [score.replace("/", separator) for score in standard for separator in separators]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _ranked(
    runs: list[RunRecord], rows: dict[str, _Row], keys: Sequence[str], reverse: bool
) -> list[RunRecord]:
    """Sort runs by the first key, and break ties by the later ones.

    With no key, the newest run is first.
    """
    if not keys:
        return runs[::-1] if reverse else runs
    # Sorting is stable, so the key that is applied last has the highest priority.
    for key in reversed(keys):
        runs = _sorted_by_key(runs, rows, key, reverse)
    return runs


def _sorted_by_key(
    runs: list[RunRecord], rows: dict[str, _Row], key: str, reverse: bool
) -> list[RunRecord]:
    """Sort runs with the best value first for a metric, and in ascending order otherwise."""
    is_metric = any(key in run.metrics for run in runs)
    # The seed that was kept is the best of several, so its own score would flatter the settings.
    means = {run.id: spread[0] for run in runs if (spread := over_seeds(run, key))}
    values: dict[str, Any] = {run.id: rows[run.id].get(key) for run in runs} | means

    def value_order(run: RunRecord) -> tuple[float, str]:
        value = values[run.id]
        return (value, "") if _is_number(value) else (0, as_text(value))

    def goes_last(run: RunRecord) -> tuple[bool, bool]:
        # The metric of an unfinished run is only the last point of a curve.
        return is_metric and run.status != "FINISHED", values[run.id] is None

    descending = is_metric and not key.endswith(_LOWER_IS_BETTER)
    if reverse:
        descending = not descending
    by_value = sorted(runs, key=value_order, reverse=descending)
    return sorted(by_value, key=goes_last)


def _distinguishing_settings(runs: list[RunRecord], rows: dict[str, _Row]) -> list[str]:
    """Return a few settings that tell the runs apart.

    A setting is skipped if those already chosen determine it, as a model does its default settings.
    """
    others = {key for run in runs for key in run.settings if key not in run.metrics}
    main = ["model", "dim", "data_hash", "seeds", "trials"]
    chosen: list[str] = []
    groups = [0] * len(runs)  # Runs with the same number agree in the chosen settings.
    for key in [*main, "loss", "learning_rate", "seed", *sorted(others)]:
        values = [repr(rows[run.id].get(key)) for run in runs]
        numbers: dict[tuple[int, str], int] = {}
        finer = [
            numbers.setdefault(pair, len(numbers)) for pair in zip(groups, values, strict=True)
        ]
        always_shown = key in main and len(set(values)) > 1
        if key not in chosen and (len(numbers) > len(set(groups)) or always_shown):
            chosen.append(key)
            groups = finer
        if len(chosen) == _MAX_COLUMNS:
            break
    return chosen


def _fallback_metrics(runs: list[RunRecord]) -> list[str]:
    """Return a few metrics for a command that has no standard scores, with totals first."""
    names = {key for run in runs for key in run.metrics if not is_timing(key)}
    return sorted(names, key=lambda name: (name.count("/"), name))[:_MAX_COLUMNS]


def _validation_scores(scores: list[str]) -> list[str]:
    return [key for key in scores if not key.startswith("test/")]


def _displayed_scores(scores: list[str]) -> list[str]:
    """Choose the scores to show: the leading validation scores, then the leading test scores."""
    test = [key for key in scores if key.startswith("test/")]
    shown = _validation_scores(scores)[: max(2, _MAX_COLUMNS - len(test))]
    return [*shown, *test][:_MAX_COLUMNS]
