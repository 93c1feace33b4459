"""Replay a journal's entries as MLflow calls.

Replay is idempotent: replaying a journal again from its start logs nothing twice.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModel, LoggedModelInput, Metric

from embedlab.errors import EmbedlabError
from embedlab.tracking.delivery.nested import NestedRuns
from embedlab.tracking.delivery.opening import open_run
from embedlab.tracking.delivery.writer import Handler, RunDeletedError, RunWriter
from embedlab.tracking.journal import DeliveryReceipts, Entry, Journal
from embedlab.tracking.lineage import link_inputs
from embedlab.tracking.store import models
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.sharing import storing_once


class Delivery:
    """The transfer of one journal to its MLflow run.

    After any failure, discard this object and create a new one, because it is unknown how much of
    the failed call reached the store.
    """

    def __init__(self, store: Store, journal: Journal, notify: Callable[[str, str], None]) -> None:
        """Find or create the run. `notify` takes an event and its text, as in `worker.Notify`."""
        self._store, self._client = store, store.client
        self._journal = journal
        self._notify = notify
        self._offset = self._entries_read = 0
        self._deleted = False
        warn = partial(notify, "warning")
        run = open_run(store, _replace_surrogates(journal.start()), warn)
        self.run_id: str = run.info.run_id
        self._writer = RunWriter(store.client, run, warn)
        self._nested = NestedRuns(store, self.run_id, warn)
        self._receipts = DeliveryReceipts(journal, self.run_id)
        self._model: LoggedModel | None = None

    def advance(self) -> bool:
        """Send the entries that were added since the last call. Return whether the run ended."""
        entries, self._offset = self._journal.read(self._offset)
        numbered = list(enumerate(entries, start=self._entries_read))
        self._entries_read += len(entries)
        try:
            if entries and not self._deleted:
                self._writer.require_active()
                self._replay(numbered)
        except RunDeletedError:
            self._deleted = True
            self._notify("warning", f"The run {self.run_id} was deleted, so logging has stopped.")
        return any(kind == "end" for kind, _ in entries)

    def _replay(self, entries: list[tuple[int, Entry]]) -> None:
        """Send the undelivered entries, batching consecutive ones of the same kind."""
        handlers: dict[str, Handler] = self._writer.handlers | {
            "inputs": self._send_inputs,
            "scored_sets": self._send_scored_sets,
            "nested": self._nested.send,
            "model": self._open_model,
            "artifacts": self._send_artifacts,
            "end": self._end_run,
        }
        wanted = []
        for number, (kind, content) in entries:
            if kind == "nested":
                self._nested.observe(*_replace_surrogates(content))
            # The later entries need the model, so a retry has to find it again.
            if kind == "model" or (kind in handlers and number not in self._receipts):
                wanted.append((kind, number, content))
        for kind, group in groupby(wanted, key=lambda entry: entry[0]):
            _, numbers, contents = zip(*group, strict=True)
            handlers[kind](_replace_surrogates(contents))
            self._mark_delivered([number for number in numbers if number not in self._receipts])

    def _mark_delivered(self, parts: Sequence[int | str]) -> None:
        if parts:
            self._receipts.add(parts)
            self._notify("arrived", "")

    def _send_inputs(self, groups: list[list[list[str]]]) -> None:
        """Log the inputs as MLflow datasets and models, and as the tags that lineage follows."""
        inputs = [item for group in groups for item in group]
        description = "".join(_replace_surrogates(self._journal.find("description")))
        tags, model_ids = link_inputs(self._client, inputs, description)
        datasets = []
        for role, path, digest in inputs:
            tags |= {f"input.{role}.path": path, f"input.{role}.hash": digest}
            name = path.rpartition("/")[2].strip(".") or role
            datasets.append(_dataset(role, name, digest, path))
        self._writer.send_tags([tags])
        self._send_datasets(datasets)
        if model_ids:
            self._client.log_inputs(self.run_id, models=list(map(LoggedModelInput, model_ids)))

    def _send_scored_sets(self, sets: list[list[str]]) -> None:
        self._send_datasets([_dataset(split, name, digest, name) for split, name, digest in sets])

    def _send_datasets(self, datasets: list[DatasetInput]) -> None:
        send = partial(self._client.log_inputs, self.run_id)
        self._writer.send_bisecting("inputs", datasets, send)

    def _open_model(self, entries: list[dict[str, Any]]) -> None:
        """Find or create the run's LoggedModel, and tie its scores to it and to their data."""
        (entry,) = entries
        self._model = models.open_logged_model(
            self._client, self.run_id, entry["name"], entry["type"], entry["params"]
        )
        if self._model:
            # The run has these very points already, and MLflow does not store them twice.
            scores = [
                Metric(key, value, time, step, self._model.model_id, dataset, digest)
                for key, value, time, step, dataset, digest in entry["scores"]
            ]
            self._writer.log_in_batches("metrics", scores)

    def _send_artifacts(self, folders: list[dict[str, Any]]) -> None:
        """Upload file by file, so that a later delivery need not repeat those that arrived."""
        for attachment in folders:
            folder, under = self._journal.folder / attachment["folder"], attachment["under"] or ""
            if self._model and under == self._model.name:
                location, under = self._model.artifact_location, ""
                upload = partial(self._client.log_model_artifact, self._model.model_id)
            else:
                location = self._writer.info.artifact_uri
                upload = partial(self._client.log_artifact, self.run_id)
            for file in sorted(filter(Path.is_file, folder.rglob("*"))):
                relative = file.relative_to(folder)
                part = f"{folder.name}/{relative.as_posix()}"
                if part in self._receipts:
                    continue
                path = PurePosixPath(under, *relative.parts)
                self._notify("uploading", str(file.stat().st_size))
                with storing_once(self._store, file, location, path) as is_stored:
                    if not is_stored:
                        upload(str(file), "/".join(path.parent.parts) or None)
                self._mark_delivered([part])

    def _end_run(self, ends: list[dict[str, Any]]) -> None:
        """Complete and register the run's model. The run ends even if the registry refuses."""
        self._writer.require_active()
        self._nested.end_with_parent(ends[0])
        if self._model:
            models.finalise(self._client, self._model, is_whole=ends[0]["status"] == "FINISHED")
        registrations = _replace_surrogates(self._journal.find("register"))
        try:
            self._writer.send_bisecting("registrations", registrations, self._register)
        except EmbedlabError:
            self._writer.terminate(ends)
            raise
        self._writer.terminate(ends)

    def _register(self, registrations: list[dict[str, str]]) -> None:
        for each in registrations:
            if not models.register(self._store, each["name"], self.run_id, each["artifact"]):
                raise EmbedlabError(
                    "the run was delivered, but you may not add a version to the model "
                    f"{each['name']!r}. Ask its owner for the EDIT permission, or choose another "
                    "`register_as`."
                )


def _dataset(context: str, name: str, digest: str, path: str) -> DatasetInput:
    dataset = Dataset(name, digest, "local", json.dumps({"uri": path}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])


def _replace_surrogates(content: Any) -> Any:
    """Replace each undecodable byte of a file name with `?`, since stores accept only Unicode."""
    return json.loads(json.dumps(content, ensure_ascii=False).encode(errors="replace"))
