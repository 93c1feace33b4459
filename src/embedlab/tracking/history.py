"""Reading back the runs that embedlab's jobs recorded."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from math import isfinite
from typing import Any

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from embedlab.tracking.lineage import makers
from embedlab.tracking.store import Store, explained


@dataclass(frozen=True)
class Input:
    path: str
    hash: str
    run_id: str | None
    """The run that had made it, when it was read."""


@dataclass(frozen=True)
class Record:
    """A run, as plain values."""

    id: str
    name: str
    kind: str
    """The command, such as `kge train`."""
    experiment_id: str
    status: str
    started: str
    settings: dict[str, Any]
    metrics: dict[str, float | None]
    """None stands for a value that is not a number."""
    tags: dict[str, str]

    @property
    def commit(self) -> str | None:
        return self.tags.get("mlflow.source.git.commit")

    @property
    def inputs(self) -> dict[str, Input]:
        tags = self.tags
        roles = (re.fullmatch(r"input\.(.+)\.hash", key) for key in sorted(tags))
        return {
            role: Input(
                tags.get(f"input.{role}.path", ""),
                tags[f"input.{role}.hash"],
                tags.get(f"input.{role}.run"),
            )
            for role in (match[1] for match in roles if match)
        }


PAGE_SIZE = 1000


class History:
    def __init__(self, store: Store) -> None:
        self.store = store

    def runs(self) -> list[Record]:
        """The newest is first. A shared server's other runs are left out."""
        with explained():
            ours = "tags.`embedlab.version` LIKE '%'"
            search = partial(self.store.client.search_runs, list(self._kinds), ours)
            return list(map(self._record, _every_page(search))) if self._kinds else []

    def run(self, run_id: str) -> Record | None:
        try:
            return self._record(self.store.client.get_run(run_id))
        except MlflowException:
            return None

    def makers(self, digest: str) -> list[Record]:
        with explained():
            return [self._record(run) for run in makers(self.store.client, digest)]

    @cached_property
    def _kinds(self) -> dict[str, str]:
        experiments = _every_page(self.store.client.search_experiments)
        return {each.experiment_id: each.name for each in experiments}

    def _record(self, run: Run) -> Record:
        info, data = run.info, run.data
        started = datetime.fromtimestamp(info.start_time // 1000).astimezone()
        return Record(
            id=info.run_id,
            name=info.run_name,
            kind=self._kinds.get(info.experiment_id, ""),
            experiment_id=info.experiment_id,
            status=info.status,
            started=started.isoformat(),
            settings={key: _typed(text) for key, text in sorted(data.params.items())},
            metrics={key: _plain(v) for key, v in sorted(data.metrics.items())},
            tags=data.tags,
        )


def _every_page(search: Callable[..., Any]) -> Iterator[Any]:
    token = None
    while True:
        page = search(max_results=PAGE_SIZE, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _plain(metric: float) -> float | None:
    """MLflow keeps counts as floats."""
    if not isfinite(metric):
        return None
    return int(metric) if metric.is_integer() and abs(metric) < 2**53 else metric


def _typed(text: str) -> Any:
    """MLflow keeps settings as text. Whatever JSON would not have spelt that way stays text."""
    try:
        value = json.loads(text)
        same = not isinstance(value, str) and json.dumps(value, allow_nan=False) == text
    except (ValueError, RecursionError):
        return text
    return value if same else text
