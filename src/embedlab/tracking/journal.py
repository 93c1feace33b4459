"""The on-disk queue of runs that have not reached the MLflow store yet.

Each run has a folder with an append-only journal (`journal.jsonl`) and copies of the artifacts that
the journal refers to. The folder is deleted once the whole run has been delivered.
"""

import hashlib
import json
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

ERROR_TAG = "embedlab.error"
"""The MLflow tag that says why a run failed or is incomplete."""
KIND_TAG = "embedlab.kind"
"""The MLflow tag that holds a run's command, such as `kge train`."""
TRIAL_TAG = "embedlab.trial"
"""How a search's trial ended: complete or pruned."""
PROJECT_TAG = "embedlab.project"
"""The MLflow tag that holds the experiment's name from the `params.yaml` of a run's project."""
PARENT_TAG = "mlflow.parentRunId"
SYSTEM_PREFIX = "system/"
"""MLflow charts the metrics whose names start with this on a page of their own."""
FORMAT_VERSION = 1

TEMPORARY_PATH_ENTRY = "scrap"
"""The kind of entry that records a temporary file or folder. Stored journals use this spelling."""

Entry = tuple[str, Any]
"""One line of a journal: a kind, such as `metrics`, and its JSON content.

`delivery/replay.py` defines what each kind does to the MLflow run.
"""


class Journal:
    """The append-only log of one run.

    The job holds `lock` for as long as it is alive, so a free lock shows that the job has exited.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "journal.jsonl"
        self.lock = FileLock(folder / "job.lock")
        self._unwritten = bytearray()

    def add(self, kind: str, content: Any) -> None:
        """Buffer an entry in memory until the next `flush`."""
        # The leading newline separates this entry from one that a killed job left half written.
        self._unwritten += f"\n{json.dumps([kind, content])}\n".encode()

    def flush(self) -> None:
        """Append the buffered entries. If the disk is full, the rest stays in the buffer."""
        with self.path.open("ab", buffering=0) as file:
            while self._unwritten:
                del self._unwritten[: file.write(self._unwritten)]

    def read(self, offset: int = 0) -> tuple[list[Entry], int]:
        """Return the complete entries from byte `offset` on, and the offset to read from next."""
        entries: list[Entry] = []
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                offset += len(line)
                with suppress(ValueError):
                    kind, content = json.loads(line)
                    entries.append((kind, content))
        return entries, offset

    def find(self, kind: str) -> list[Any]:
        """Return the content of every entry of this kind, in order."""
        return [content for found, content in self.read()[0] if found == kind]

    def start(self) -> dict[str, Any] | None:
        """Return the `start` entry with later `reroute` entries applied, or None if it has none."""
        start: dict[str, Any] = {}
        entries, _ = self.read()
        for kind, content in entries:
            if kind in ("start", "reroute"):
                start.update(content)
        return start or None

    def is_abandoned(self) -> bool:
        """Return whether the job has exited, so that another process may take over its journal.

        A journal in a newer format never counts as abandoned: it is left to the release that wrote
        it.
        """
        try:
            with self.lock.acquire(blocking=False):
                return all(each["format_version"] <= FORMAT_VERSION for each in self.find("origin"))
        except Timeout:
            return False


class DeliveryReceipts:
    """A record of the parts of a journal that one MLflow run has already received.

    A delivery that is retried after a failure skips these parts.
    """

    def __init__(self, journal: Journal, run_id: str) -> None:
        name = hashlib.sha256(run_id.encode()).hexdigest()[:16]
        self._path = journal.folder / f"receipts-{name}.jsonl"
        self._parts: set[int | str] = set()
        with suppress(FileNotFoundError):
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError):  # A killed sender may have left half a line.
                    self._parts.update(json.loads(line))

    def __contains__(self, part: int | str) -> bool:
        return part in self._parts

    def add(self, parts: Sequence[int | str]) -> None:
        """Mark parts as delivered.

        A part is an entry's index in the journal, or an artifact's path in the journal's folder.
        """
        self._parts.update(parts)
        # A lost receipt is harmless: that part is just sent again.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps(parts)}")


class Spool:
    """The folder in which a project's journals queue for delivery.

    `root` is the project's folder, and `state` is its `.embedlab` folder of journals and locks.
    """

    def __init__(self, root: Path, state: Path) -> None:
        self.root = root
        self.state = state
        self.folder = state / "runs"
        self._lock = FileLock(state / "runs.lock")

    def new(self) -> Journal:
        """Create an empty journal, locked by the calling process."""
        journal = Journal(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:12]}")
        with self._lock:
            journal.folder.mkdir(parents=True)
            journal.lock.acquire()
        return journal

    @contextmanager
    def abandoned(self) -> Iterator[list[Journal]]:
        """Yield the journals whose jobs have exited, oldest first.

        No journal is added or removed while the block runs.
        """
        with self._lock:
            journals = map(Journal, sorted(self.folder.glob("[0-9]*")))
            yield [journal for journal in journals if journal.is_abandoned()]

    def waiting(self) -> list[Journal]:
        """Return the journals of runs that have ended but have not been delivered."""
        with self.abandoned() as journals:
            return [journal for journal in journals if journal.find("end")]

    def discard(self, journal: Journal) -> None:
        """Delete a journal and its copies of artifacts."""
        with self._lock:
            # Delete the entries first, so that a kill cannot leave a run without its artifacts.
            journal.path.unlink(missing_ok=True)
            shutil.rmtree(journal.folder, ignore_errors=True)


def now_in_milliseconds() -> int:
    """Return the Unix time in milliseconds, which is MLflow's unit for timestamps."""
    return time.time_ns() // 1_000_000
