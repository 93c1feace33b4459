"""Playing a journal into the store. Playing it again, from its start, adds nothing twice."""

import json
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from embedlab.tracking.journal import ERROR_TAG, Journal
from embedlab.tracking.lineage import link_tags
from embedlab.tracking.store import Store

_KEY = "embedlab.key"


class Delivery:
    """After any failure, start a new one: what the store took of the last call is unknown."""

    def __init__(self, store: Store, journal: Journal, refused: Callable[[str], None]) -> None:
        """Find or create the run. `refused` hears of entries that the store will never take."""
        self._client, self._journal, self._refused = store.client, journal, refused
        self._offset = 0
        self._last_step: dict[str, int] = {}
        start = _storable(journal.find("start")[0])
        experiment = store.experiment(start["experiment"])
        # The store chooses a run's id, and its answer may be lost, so the run is found by a tag.
        if found := self._client.search_runs([experiment], f"tags.`{_KEY}` = '{start['key']}'"):
            run = found[0]
            for key in run.data.metrics:
                history = self._client.get_metric_history(run.info.run_id, key)
                self._last_step[key] = max(point.step for point in history)
            if run.info.status != "FINISHED":
                self._client.update_run(run.info.run_id, status="RUNNING")
                if ERROR_TAG in run.data.tags:
                    self._client.delete_tag(run.info.run_id, ERROR_TAG)
        else:
            tags = {_KEY: start["key"]}
            run = self._client.create_run(experiment, start["time"], tags, start["name"])
        self.run_id: str = run.info.run_id
        self._info = run.info

    def advance(self) -> bool:
        """Send the entries that are new, and say whether the run has ended."""
        senders: dict[str, Callable[[list[Any]], None]] = {
            "params": self._params,
            "tags": self._tags,
            "metrics": self._metrics,
            "inputs": self._inputs,
            "artifacts": self._artifacts,
            "register": lambda models: self._send("registrations", models, self._register),
            "end": self._end,
        }
        entries, self._offset = self._journal.read(self._offset)
        wanted = [entry for entry in entries if entry[0] in senders]
        for kind, group in groupby(wanted, key=lambda entry: entry[0]):
            senders[kind](_storable([content for _, content in group]))
        return any(kind == "end" for kind, _ in entries)

    def _send(self, kind: str, items: list[Any], call: Callable[[list[Any]], object]) -> None:
        """The store refuses a whole batch for one value, so halve it until that is alone."""
        try:
            if items:
                call(items)
        except MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            if half := len(items) // 2:
                self._send(kind, items[:half], call)
                self._send(kind, items[half:], call)
            else:
                self._refused(f"The store refused one of a run's {kind}: {error.message}")

    def _log(self, kind: str, items: list[Any]) -> None:
        log_batch: Callable[..., object] = partial(self._client.log_batch, self.run_id)
        self._send(kind, items, lambda part: log_batch(**{kind: part}))

    def _params(self, groups: list[dict[str, str]]) -> None:
        merged = {key: value for group in groups for key, value in group.items()}
        self._log("params", [Param(*pair) for pair in merged.items()])

    def _tags(self, groups: list[dict[str, str]]) -> None:
        merged = {key: value for group in groups for key, value in group.items()}
        self._log("tags", [RunTag(*pair) for pair in merged.items()])

    def _metrics(self, points: list[tuple[dict[str, float], int, int]]) -> None:
        new = []
        for values, time, step in points:
            for key, value in values.items():
                # A resumed training, like a second delivery, reports its whole curve again.
                if step > self._last_step.get(key, -1):
                    new.append(Metric(key, value, time, step))
                    self._last_step[key] = step
        self._log("metrics", new)

    def _inputs(self, groups: list[list[list[str]]]) -> None:
        inputs = [item for group in groups for item in group]
        tags, datasets = link_tags(self._client, inputs), []
        for role, path, digest in inputs:
            tags |= {f"input.{role}.path": path, f"input.{role}.hash": digest}
            name = path.rpartition("/")[2].strip(".") or role
            dataset = Dataset(name, digest, "local", json.dumps({"uri": path}))
            datasets.append(DatasetInput(dataset, [InputTag("mlflow.data.context", role)]))
        self._tags([tags])
        self._send("inputs", datasets, partial(self._client.log_inputs, self.run_id))

    def _artifacts(self, folders: list[dict[str, Any]]) -> None:
        for kept in folders:
            folder = self._journal.folder / kept["folder"]
            self._client.log_artifacts(self.run_id, str(folder), kept["under"])

    def _register(self, models: list[dict[str, str]]) -> None:
        for model in models:
            name, source = model["name"], f"{self._info.artifact_uri}/{model['artifact']}"
            try:
                self._client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            earlier = self._client.search_model_versions(f"run_id = '{self.run_id}'")
            if all(other.name != name for other in earlier):
                self._client.create_model_version(name, source, self.run_id)

    def _end(self, ends: list[dict[str, Any]]) -> None:
        # The first part of a resumed run may arrive after the part that finished it.
        if self._info.status != "FINISHED":
            self._client.set_terminated(self.run_id, ends[0]["status"], ends[0]["time"])


def _storable(content: Any) -> Any:
    """A file's name may hold bytes that are not text, which no store takes. Each becomes `?`."""
    return json.loads(json.dumps(content, ensure_ascii=False).encode(errors="replace"))
