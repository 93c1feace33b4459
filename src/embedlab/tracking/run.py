"""One MLflow run, from its start to its true status."""

import contextlib
import getpass
import json
import logging
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import psutil
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from embedlab.core.errors import EmbedlabError
from embedlab.tracking.lineage import link_tags
from embedlab.tracking.store import Store, explained

log = logging.getLogger(__name__)

FLUSH_SECONDS = 3.0
_HOST, _PROCESS = "embedlab.host", "embedlab.process"


class Run:
    """A `Reporter` that records. Once it has started, no failure of the store stops the job."""

    def __init__(self, store: Store, experiment: str, name: str, resume: str | None = None) -> None:
        """Start a run, or reopen the run with the id `resume` if the store still has it."""
        self._client = store.client
        self._pending: list[Metric] = []
        self._flushed_at = time.monotonic()
        self._last_step: dict[str, int] = {}
        self._last_value: dict[str, float] = {}
        experiment_id = store.experiment(experiment)
        with explained():
            self._close_orphans(experiment_id)
            owner = {_HOST: socket.gethostname(), _PROCESS: _identity(psutil.Process())}
            if resume and self._reopen(resume):
                self.id = resume
                self.tag(owner)
            else:
                with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
                    owner["mlflow.user"] = getpass.getuser()
                self.id = self._client.create_run(
                    experiment_id, tags=owner, run_name=name
                ).info.run_id

    def progress(self, task: str, done: int, total: int) -> None:
        if self._pending and time.monotonic() - self._flushed_at > FLUSH_SECONDS:
            self._flush()

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        now = int(time.time() * 1000)
        for key, value in values.items():
            # A resumed training reports its whole curve again.
            if step > self._last_step.get(key, -1):
                self._pending.append(Metric(key, value, now, step))
                self._last_step[key], self._last_value[key] = step, value

    def results(self, values: Mapping[str, float]) -> None:
        """Log final values. Each goes after its curve, since MLflow shows a curve's last point."""
        for key, value in values.items():
            if self._last_value.get(key) != value:
                self.metrics({key: value}, self._last_step.get(key, -1) + 1)

    def settings(self, values: Mapping[str, Any]) -> None:
        params = [Param(k, v if isinstance(v, str) else json.dumps(v)) for k, v in values.items()]
        with self._forgiving():
            self._client.log_batch(self.id, params=params)

    def tag(self, values: Mapping[str, str]) -> None:
        with self._forgiving():
            self._client.log_batch(self.id, tags=[RunTag(*pair) for pair in values.items()])

    def input(self, role: str, path: Path, dvc_hash: str) -> None:
        self.tag({f"input.{role}.path": str(path), f"input.{role}.hash": dvc_hash})
        dataset = Dataset(path.name or role, dvc_hash, "local", json.dumps({"uri": str(path)}))
        with self._forgiving():
            context = [InputTag("mlflow.data.context", role)]
            self._client.log_inputs(self.id, [DatasetInput(dataset, context)])

    def link(self, inputs: list[tuple[str, str, str]]) -> None:
        with self._forgiving():
            self.tag(link_tags(self._client, inputs))

    def attach(self, folder: Path, under: str | None = None) -> None:
        with self._forgiving():
            self._client.log_artifacts(self.id, str(folder), under)

    def end(self, status: Literal["FINISHED", "FAILED", "KILLED"], reason: str = "") -> None:
        self._flush()
        if reason:
            self.tag({"embedlab.error": reason[:1000]})
        with self._forgiving():
            self._client.set_terminated(self.id, status)

    def _flush(self) -> None:
        with self._forgiving():
            self._client.log_batch(self.id, metrics=self._pending)
            self._pending = []
        self._flushed_at = time.monotonic()

    def _reopen(self, run_id: str) -> bool:
        try:
            run = self._client.get_run(run_id)
        except MlflowException:
            return False
        if run.info.lifecycle_stage != "active":
            return False
        self._client.update_run(run_id, status="RUNNING")
        for key in run.data.metrics:
            last = max(self._client.get_metric_history(run_id, key), key=lambda point: point.step)
            self._last_step[key], self._last_value[key] = last.step, last.value
        return True

    def _close_orphans(self, experiment_id: str) -> None:
        """Mark as KILLED the runs whose process died on this machine with no time to say so."""
        for run in self._client.search_runs([experiment_id], "attributes.status = 'RUNNING'"):
            tags = run.data.tags
            if tags.get(_HOST) == socket.gethostname() and not _alive(tags[_PROCESS]):
                self._client.set_terminated(run.info.run_id, "KILLED")

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            with explained("part of this run was not recorded"):
                yield
        except (EmbedlabError, OSError) as error:
            log.warning("%s", error)


def _identity(process: psutil.Process) -> str:
    """Process ids are reused, so the start time is part of it."""
    return f"{process.pid}@{process.create_time() - psutil.boot_time():.1f}"


def _alive(identity: str) -> bool:
    try:
        process = psutil.Process(int(identity.partition("@")[0]))
        return _identity(process) == identity and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
