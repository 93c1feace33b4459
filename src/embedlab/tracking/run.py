"""The interface through which a job logs to its MLflow run, and to the runs nested in it."""

import json
import logging
import shutil
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from embedlab.reporter import is_timing
from embedlab.tracking.delivery.routes import journal_fields
from embedlab.tracking.delivery.sender import Sender
from embedlab.tracking.journal import ERROR_TAG, FORMAT_VERSION, Spool, now_in_milliseconds
from embedlab.tracking.store.addresses import without_credentials
from embedlab.tracking.system_metrics import SystemMonitor

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.5
"""Buffered metrics are written to the journal at about this interval."""
SERVER_TIMEOUT_SECONDS = {"FINISHED": 10, "FAILED": 10, "KILLED": 3}
"""How long an ended job waits for an unresponsive server, by the run's final status."""
MIN_LINKED_BYTES = 64 << 20
"""An artifact of at least this size is hard-linked instead of copied."""

Status = Literal["FINISHED", "FAILED", "KILLED"]


class _Point(NamedTuple):
    """One point of a metric's curve. The time is in milliseconds."""

    value: float
    time: int
    step: int


class RunLog(ABC):
    """A `Reporter` that logs settings, metrics and tags to one MLflow run."""

    def __init__(self) -> None:
        self.params: dict[str, str] = {}
        self._last: dict[str, _Point] = {}

    @abstractmethod
    def note(self, kind: str, content: Any, *, flush: bool = True) -> None:
        """Append an entry of any kind to the journal. With `flush`, write it to disk at once."""

    @abstractmethod
    def progress(self, task: str, done: int, total: int) -> None:
        """Flush buffered metrics if a flush is due. Progress itself is not logged."""

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        """Log one point of each metric's curve."""
        values, now = {key: float(value) for key, value in values.items()}, now_in_milliseconds()
        self._last |= {key: _Point(value, now, step) for key, value in values.items()}
        self.note("metrics", [values, now, step], flush=False)

    def results(self, values: Mapping[str, float]) -> None:
        """Log final values, each after the end of its curve, since MLflow shows the last point."""
        for key, value in values.items():
            last = self._last.get(key)
            if last is None or last.value != value:
                self.metrics({key: value}, last.step + 1 if last else 0)

    def settings(self, values: Mapping[str, Any]) -> None:
        """Log settings as MLflow parameters. Values other than strings are written as JSON."""
        params = {
            key: value if isinstance(value, str) else json.dumps(value)
            for key, value in values.items()
        }
        self.params |= params
        self.note("params", params)

    def tag(self, values: Mapping[str, str]) -> None:
        """Set MLflow tags on the run."""
        self.note("tags", values)

    def _note_end(self, status: Status, reason: str = "") -> None:
        if reason:
            self.tag({ERROR_TAG: without_credentials(reason)[:1000]})
        self.note("end", {"status": status, "time": now_in_milliseconds()})


class Run(RunLog):
    """The run of one job.

    Its methods only append to a journal, so the store can never stop or slow the job.
    """

    def __init__(self, spool: Spool) -> None:
        """Create the journal and start its background sender.

        Nothing reaches the store unless `start` is called, and `end` must be called in any case.
        """
        super().__init__()
        self._spool = spool
        self._journal = spool.new()
        self._writing = threading.Lock()  # The system monitor writes from a thread of its own.
        self._key: str | None = None
        self.model_params: dict[str, str] = {}
        """The parameters in which the run's model differs from the run, such as its seed."""
        self._scored_sets: dict[str, tuple[str, str]] = {}
        self._route = journal_fields(spool.root)
        self.note("origin", {"format_version": FORMAT_VERSION, "root": str(spool.root)})
        self._monitor = SystemMonitor(spool.root, self.note)
        self._sender = Sender(spool, self._journal)

    def start(self, kind: str, name: str, key: str, project: str | None = None) -> None:
        """Start a run, or resume the one that was started with the same `key`.

        `kind` is the job's command, such as `kge train`. It names the MLflow experiment, unless an
        outer run, MLflow's environment variables or the name of the `project` choose another.
        """
        self._key = key
        start = {"experiment": kind, "name": name, "key": key, "time": now_in_milliseconds()}
        self.note("start", start | {"project": project} | self._route)
        self._monitor.start()

    @contextmanager
    def nested(self, kind: str, name: str, number: int) -> Iterator[RunLog]:
        """Yield a run inside this one, which ends with the block. A resumed job resumes it too."""
        run = _NestedRun(self, f"{self._key}-{kind.replace(' ', '-')}-{number}")
        run.note("start", {"experiment": kind, "name": name, "time": now_in_milliseconds()})
        try:
            yield run
        except Exception as error:
            run._note_end("FAILED", str(error))
            raise
        run._note_end("FINISHED")

    def note(self, kind: str, content: Any, *, flush: bool = True) -> None:
        with self._writing:
            self._journal.add(kind, content)
        if flush:
            self._flush()

    def progress(self, task: str, done: int, total: int) -> None:
        if time.monotonic() - self._flushed_at > FLUSH_SECONDS:
            self._flush()

    def inputs(self, inputs: Sequence[tuple[str, str, str]], description: str = "") -> None:
        """Log the job's inputs, each as a tuple of its role, path and DVC hash.

        The run's description lists them, under the user's own `description`.
        """
        if description:
            self.note("description", description)
        self.note("inputs", inputs)

    def scored_set(self, prefix: str, name: str, fingerprint: str) -> None:
        """Log the examples behind the metrics `prefix/…`, as the MLflow dataset `name`."""
        self._scored_sets[prefix] = name, fingerprint
        self.note("scored_sets", [prefix, name, fingerprint])

    def attach(self, folder: Path, under: str | None = None) -> None:
        """Log a snapshot of the folder's files as artifacts.

        `under` names the artifact folder to put them in. By default they go at the top level.
        """
        if staged := self._stage(folder, under):
            self.note("artifacts", {"folder": staged, "under": under})

    def attach_model(
        self, folders: Sequence[Path], name: str, model_type: str, register_as: str | None
    ) -> None:
        """Log the files of `folders` as one LoggedModel, with the run's settings and scores.

        With `register_as`, it becomes a new version of that registered model.
        """
        staged = [self._stage(folder, name) for folder in folders]
        if not all(staged):
            return
        scores = []
        for key, point in self._last.items():
            prefix = key.rpartition("/")[0]
            if prefix in self._scored_sets and not is_timing(key):
                scores.append([key, *point, *self._scored_sets[prefix]])
        params = self.params | self.model_params
        self.note("model", {"name": name, "type": model_type, "params": params, "scores": scores})
        for folder in staged:
            self.note("artifacts", {"folder": folder, "under": name})
        if register_as:
            self.note("register", {"artifact": name, "name": register_as})

    def end(self, status: Status, reason: str = "") -> str | None:
        """End the run and wait for its delivery.

        Return the run's id, or None if the store has not assigned one. If delivery fails, the
        journal stays on disk and a warning says how to deliver it later.
        """
        try:
            if self._key is None:
                self._sender.stop()
                self._spool.discard(self._journal)
                return None
            self._monitor.stop()
            self._note_end(status, reason)
            timeout = SERVER_TIMEOUT_SECONDS[status] if self._route["server"] else None
            self._sender.finish(timeout)
            if self.is_waiting:
                log.warning(
                    "This run is kept in %s, as it could not be delivered: %s "
                    "Deliver it later with: embedlab runs sync",
                    self._spool.folder,
                    self._sender.problem,
                )
            return self._sender.run_ids.get(self._journal.folder.name)
        finally:
            self._journal.lock.release()

    @property
    def is_waiting(self) -> bool:
        """Return whether some of the run has yet to reach the store."""
        return self._journal.path.exists()

    def _stage(self, folder: Path, under: str | None) -> str | None:
        """Copy a folder beside the journal, and return the copy's name, or None if that failed."""
        staged = self._journal.folder / uuid.uuid4().hex
        try:
            shutil.copytree(folder, staged, copy_function=_copy_or_link)
        except OSError:
            shutil.rmtree(staged, ignore_errors=True)
            missing = f"the artifact {under!r}" if under else "some of its artifacts"
            problem = f"This run lacks {missing}, which could not be copied to {self._spool.state}."
            log.warning("%s Is that disk full?", problem)
            self.tag({ERROR_TAG: problem})
            return None
        return staged.name

    def _flush(self) -> None:
        with self._writing, suppress(OSError):  # A full disk may have room again at the next call.
            self._journal.flush()
        self._flushed_at = time.monotonic()


class _NestedRun(RunLog):
    """A trial or a seed. It shares its parent's journal and sender, so it costs little to start."""

    def __init__(self, parent: Run, key: str) -> None:
        super().__init__()
        self._parent, self._key = parent, key

    def note(self, kind: str, content: Any, *, flush: bool = True) -> None:
        self._parent.note("nested", [self._key, kind, content], flush=flush)

    def progress(self, task: str, done: int, total: int) -> None:
        self._parent.progress(task, done, total)


def _copy_or_link(source: str, destination: str) -> None:
    """Copy a file, or hard-link it if it is large.

    A link takes no time or space, and keeps its content when the output is later replaced.
    """
    if Path(source).stat().st_size >= MIN_LINKED_BYTES:
        with suppress(OSError):  # Linking fails across file systems.
            Path(destination).hardlink_to(source)
            return
    try:
        shutil.copyfile(source, destination)
    except OSError:  # A link may still fit on a full disk.
        Path(destination).unlink(missing_ok=True)
        Path(destination).hardlink_to(source)
