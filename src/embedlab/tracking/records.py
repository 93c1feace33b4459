"""A recorded run as plain Python values. This module needs no MLflow, which is slow to import."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from math import isfinite
from typing import Any, Self

from embedlab.tracking.journal import KIND_TAG, SYSTEM_PREFIX


@dataclass(frozen=True)
class RunInput:
    """A file or folder that a run read, with its DVC content hash."""

    path: str
    hash: str
    run_id: str | None
    """The run that produced this input, if the store had one when the input was logged."""


@dataclass(frozen=True)
class RunRecord:
    """The settings, final metrics and tags of one recorded run."""

    id: str
    name: str
    kind: str
    """The command that was run, such as `kge train`."""
    experiment_id: str
    status: str
    started: str
    """The start time in ISO 8601 format, in the local time zone."""
    settings: dict[str, Any]
    metrics: dict[str, float | None]
    """The last value of each metric, except the system's. NaN and infinity are given as None."""
    tags: dict[str, str]

    @classmethod
    def of(
        cls,
        info: tuple[str, str, str, str, int],
        experiment_name: str,
        params: Iterable[tuple[str, str]],
        metrics: Iterable[tuple[str, float]],
        tags: dict[str, str],
    ) -> Self:
        """Convert MLflow's values. `info` is the id, name, experiment id, status and start time."""
        run_id, name, experiment_id, status, milliseconds = info
        return cls(
            id=run_id,
            name=name,
            kind=tags.get(KIND_TAG) or experiment_name,
            experiment_id=experiment_id,
            status=status,
            started=datetime.fromtimestamp(milliseconds // 1000).astimezone().isoformat(),
            settings={key: _parse_param(text) for key, text in sorted(params)},
            metrics={
                key: _metric_value(value)
                for key, value in sorted(metrics)
                if not key.startswith(SYSTEM_PREFIX)
            },
            tags=tags,
        )

    @property
    def commit(self) -> str | None:
        """The Git commit that was checked out when the job ran, if there was one."""
        return self.tags.get("mlflow.source.git.commit")

    @cached_property
    def inputs(self) -> dict[str, RunInput]:
        """The run's inputs by role, such as `graph`, parsed from its `input.ROLE.*` tags."""
        inputs = {}
        for key in sorted(key for key in self.tags if key.startswith("input.")):
            if match := re.fullmatch(r"input\.(.+)\.hash", key):
                role = match[1]
                inputs[role] = RunInput(
                    path=self.tags.get(f"input.{role}.path", ""),
                    hash=self.tags[key],
                    run_id=self.tags.get(f"input.{role}.run"),
                )
        return inputs


def _metric_value(metric: float) -> float | None:
    """Restore a count, which MLflow stores as a float, to an int. NaN and infinity give None."""
    if not isfinite(metric):
        return None
    return int(metric) if metric.is_integer() and abs(metric) < 2**53 else metric


@lru_cache(maxsize=4096)  # Most values repeat from run to run.
def _parse_param(text: str) -> Any:
    """Restore the type of a setting, which MLflow stores as text.

    Only text that JSON would write in exactly this way is converted, so `1.10` stays a string.
    """
    try:
        value = json.loads(text)
        same = not isinstance(value, str) and json.dumps(value, allow_nan=False) == text
    except (ValueError, RecursionError):
        return text
    return value if same else text
