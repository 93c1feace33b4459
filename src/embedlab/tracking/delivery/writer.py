"""Write parameters, tags and metrics to one MLflow run, without logging anything twice."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from embedlab.tracking.delivery.opening import is_deleted

_BATCH_SIZE = 1000

Handler = Callable[[list[Any]], None]
"""A function that sends the contents of consecutive journal entries of one kind."""


class RunDeletedError(Exception):
    """The user has deleted the run, so nothing more is written to it."""


class RunWriter:
    """The calls that a job's own run and its nested runs have in common."""

    def __init__(self, client: MlflowClient, run: Run, warn: Callable[[str], None]) -> None:
        self.info = run.info
        self._client, self._warn = client, warn
        self._earlier_metrics = set(run.data.metrics)
        self._last_steps: dict[str, int] = {}
        self.handlers: dict[str, Handler] = {
            "params": self._send_params,
            "tags": self.send_tags,
            "metrics": self._send_metrics,
            "system": self._send_system_metrics,
            "end": self.terminate,
        }

    def require_active(self) -> None:
        """Raise `RunDeletedError` if the run is in MLflow's trash."""
        if is_deleted(self._client.get_run(self.info.run_id)):
            raise RunDeletedError

    def send_bisecting(
        self, kind: str, items: list[Any], call: Callable[[list[Any]], object]
    ) -> None:
        """Pass `items` to `call`, and skip with a warning any item that the store rejects.

        The store rejects a whole batch for one invalid value, so a rejected batch is halved until
        that value is isolated.
        """
        try:
            if items:
                call(items)
        except MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            self.require_active()  # A deleted run rejects every value with the same code.
            if len(items) > 1:
                half = len(items) // 2
                self.send_bisecting(kind, items[:half], call)
                self.send_bisecting(kind, items[half:], call)
            else:
                self._warn(f"The store refused one of a run's {kind}: {error.message}")

    def log_in_batches(self, kind: str, items: list[Any]) -> None:
        """Log MLflow's entities of one `kind`: params, tags or metrics."""
        # An asynchronous call, which MLFLOW_ENABLE_ASYNC_LOGGING asks for, would hide a failure.
        log_batch: Callable[..., object] = partial(
            self._client.log_batch, self.info.run_id, synchronous=True
        )
        # Each small call gets a response, which shows the waiting job that delivery is progressing.
        for first in range(0, len(items), _BATCH_SIZE):
            batch = items[first : first + _BATCH_SIZE]
            self.send_bisecting(kind, batch, lambda part: log_batch(**{kind: part}))

    def send_tags(self, groups: list[dict[str, str]]) -> None:
        """Set the tags of each group. A later value replaces an earlier one."""
        merged = {key: value for group in groups for key, value in group.items()}
        self.log_in_batches("tags", [RunTag(*pair) for pair in merged.items()])

    def terminate(self, ends: list[dict[str, Any]]) -> None:
        """Give the run its final status."""
        self.require_active()
        # The first part of a resumed run may arrive after the part that finished it.
        if self.info.status != "FINISHED":
            self._client.set_terminated(self.info.run_id, ends[0]["status"], ends[0]["time"])

    def _send_params(self, groups: list[dict[str, str]]) -> None:
        merged = {key: value for group in groups for key, value in group.items()}
        self.log_in_batches("params", [Param(*pair) for pair in merged.items()])

    def _send_metrics(self, points: list[tuple[dict[str, float], int, int]]) -> None:
        new = []
        for values, time, step in points:
            for key, value in values.items():
                # A resumed training, like a second delivery, reports its whole curve again.
                if step > self._last_step(key):
                    new.append(Metric(key, value, time, step))
                    self._last_steps[key] = step
        self.log_in_batches("metrics", new)

    def _send_system_metrics(self, samples: list[tuple[dict[str, float], int]]) -> None:
        """Log each sample at its second of the run, so that a resumed job continues the curves."""
        started = self.info.start_time
        self._send_metrics([(values, time, (time - started) // 1000) for values, time in samples])

    def _last_step(self, key: str) -> int:
        """Return the highest step of this metric that the run has, or -1 if it has none."""
        if key in self._earlier_metrics and key not in self._last_steps:
            history = self._client.get_metric_history(self.info.run_id, key)
            self._last_steps[key] = max(point.step for point in history)
        return self._last_steps.get(key, -1)
