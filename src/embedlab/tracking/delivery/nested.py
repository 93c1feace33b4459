"""Replay the entries of the runs that are nested in a job's own, such as a search's trials."""

from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any

from embedlab.tracking.delivery.opening import open_run
from embedlab.tracking.delivery.writer import RunDeletedError, RunWriter
from embedlab.tracking.store.client import Store


class NestedRuns:
    """The nested runs of one journal. Each entry is a run's key, a kind and its content."""

    def __init__(self, store: Store, parent_id: str, warn: Callable[[str], None]) -> None:
        self._store, self._parent_id, self._warn = store, parent_id, warn
        self._starts: dict[str, dict[str, Any]] = {}
        self._unended: set[str] = set()
        self._writers: dict[str, RunWriter] = {}

    def observe(self, key: str, kind: str, content: Any) -> None:
        """Take note of an entry, whether or not an earlier attempt has delivered it."""
        if kind == "start":
            self._starts[key] = content | {"key": key, "parent": self._parent_id}
            self._unended.add(key)
        elif kind == "end":
            self._unended.discard(key)

    def send(self, entries: list[Any]) -> None:
        """Send the entries to their runs, except those of a run that the user has deleted."""
        for (key, kind), group in groupby(entries, key=lambda entry: entry[:2]):
            if key not in self._writers:
                run = open_run(self._store, self._starts[key], self._warn)
                self._writers[key] = RunWriter(self._store.client, run, self._warn)
            if kind != "start":
                with suppress(RunDeletedError):
                    self._writers[key].handlers[kind]([content for _, _, content in group])

    def end_with_parent(self, end: dict[str, Any]) -> None:
        """End the runs that were in progress when the job was stopped."""
        self.send([[key, "end", end] for key in sorted(self._unended)])
