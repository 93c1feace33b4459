"""Find the MLflow run that belongs to a journal, or create it in a writable experiment."""

from collections.abc import Callable
from itertools import count
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run

from embedlab.tracking.journal import ERROR_TAG, KIND_TAG, PARENT_TAG
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import ABSENT, suppress_mlflow_errors
from embedlab.tracking.store.searching import experiment_names, find_runs

_KEY_TAG = "embedlab.key"
"""The job's own identifier for its run, which makes creating the run idempotent."""
_RESUMED_TAG = "embedlab.resumed"
"""The time in milliseconds at which the latest job that resumed the run started."""


def open_run(store: Store, start: dict[str, Any], warn: Callable[[str], None]) -> Run:
    """Find, resume or create the run for a journal's `start` entry.

    The run that is returned may be one that the user has deleted.
    """
    client = store.client
    # The store assigns the run's id, but its response may have been lost, so search by tag.
    query = f"tags.`{_KEY_TAG}` = '{start['key']}'"
    runs = find_runs(client, experiment_names(client, deleted=True), query, deleted=True)
    for run in reversed(runs):
        if start["time"] <= int(run.data.tags.get(_RESUMED_TAG, run.info.start_time)):
            return run
    # This job resumes a training. If that run is deleted or another user's, it gets a new one.
    if runs and not is_deleted(runs[0]):
        with suppress_mlflow_errors("PERMISSION_DENIED"):
            return _resume(client, runs[0], start["time"])
    return _create(store, start, warn)


def is_deleted(run: Run) -> bool:
    """Return whether the run is in MLflow's trash."""
    return bool(run.info.lifecycle_stage == "deleted")


def _resume(client: MlflowClient, run: Run, time: int) -> Run:
    """Reopen an interrupted run, and record when it was resumed."""
    run_id = run.info.run_id
    if run.info.status != "FINISHED":
        client.update_run(run_id, status="RUNNING")
        if ERROR_TAG in run.data.tags:
            client.delete_tag(run_id, ERROR_TAG)
    client.set_tag(run_id, _RESUMED_TAG, str(time), synchronous=True)
    return run


def _create(store: Store, start: dict[str, Any], warn: Callable[[str], None]) -> Run:
    """Create the run in the first writable experiment of `NAME`, `NAME (2)`, `NAME (3)` and so on.

    A deleted experiment keeps its name, and restoring it would restore all its runs. On a server
    with authentication, an experiment accepts runs only from its creator and the users they allow.
    """
    kind = start["experiment"]
    tags = {_KEY_TAG: start["key"], KIND_TAG: kind}
    if parent_id := start.get("parent"):
        with suppress_mlflow_errors(*ABSENT):
            # The UI shows a run under its parent only if they share an experiment.
            experiment_id = store.client.get_run(parent_id).info.experiment_id
            nested = tags | {PARENT_TAG: parent_id}
            return store.client.create_run(experiment_id, start["time"], nested, start["name"])
        warn(f"The outer run {parent_id} is not in this store, or you may not add runs beside it.")
    chosen = _chosen_experiment(store.client, start, warn)
    wanted = chosen or kind
    for number in count(1):
        name = wanted if number == 1 else f"{wanted} ({number})"
        experiment = _active_experiment(store, name)
        if experiment is None:
            continue
        experiment_id, is_new = experiment
        # If even an experiment that this user just created refuses the run, the next one would too.
        tolerated = [] if is_new else ["PERMISSION_DENIED"]
        with suppress_mlflow_errors(*tolerated):
            run = store.client.create_run(experiment_id, start["time"], tags, start["name"])
            break
    if chosen and name != chosen:
        warn(
            f"The experiment {chosen!r} is deleted or you may not write to it, so the run is in "
            f"{name!r}."
        )
    return run


def _chosen_experiment(
    client: MlflowClient, start: dict[str, Any], warn: Callable[[str], None]
) -> str | None:
    """Return the name of the experiment that the job's environment or project chose, if any."""
    if name := start.get("experiment_name"):
        return str(name)
    if experiment_id := start.get("experiment_id"):
        with suppress_mlflow_errors(*ABSENT):
            return str(client.get_experiment(experiment_id).name)
        warn(f"MLFLOW_EXPERIMENT_ID={experiment_id} names no experiment that you can see.")
    return start.get("project")


def _active_experiment(store: Store, name: str) -> tuple[str, bool] | None:
    """Find or create an experiment, and return its id and whether this call created it.

    Return None if the experiment is deleted or hidden from this user.
    """

    def look_up() -> Any:
        with suppress_mlflow_errors("PERMISSION_DENIED"):
            return store.client.get_experiment_by_name(name)
        return None

    found = look_up()
    if not found:
        with suppress_mlflow_errors("RESOURCE_ALREADY_EXISTS"):
            return store.create_experiment(name), True
        found = look_up()  # Another job may have just created it.
    if found and found.lifecycle_stage == "active":
        return found.experiment_id, False
    return None
