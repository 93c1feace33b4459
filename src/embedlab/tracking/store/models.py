"""A run's model in MLflow: its LoggedModel, and its versions in the model registry."""

import json
from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus, Run
from mlflow.entities.model_registry import ModelVersion

from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import ABSENT, suppress_mlflow_errors
from embedlab.tracking.store.searching import output_model_ids

_VERSIONS_TAG = "mlflow.modelVersions"
"""The tag from which MLflow's UI lists a LoggedModel's registered versions."""


def open_logged_model(
    client: MlflowClient, run_id: str, name: str, model_type: str, params: Mapping[str, str]
) -> LoggedModel | None:
    """Find or create the run's model. Return None on an MLflow 2 server, which has no such thing.

    MLflow resolves `runs:/RUN_ID/NAME` by the model's name, so that cannot be a descriptive one.
    """
    run = client.get_run(run_id)
    experiment_id = run.info.experiment_id
    with suppress_mlflow_errors("ENDPOINT_NOT_FOUND"):
        # The response to an earlier attempt may have been lost, so look before creating.
        found = client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'")
        if found:
            model: LoggedModel = found[0]
        else:
            shown = ("mlflow.user", "mlflow.source.name", "mlflow.source.git.commit")
            tags = {key: run.data.tags[key] for key in shown if key in run.data.tags}
            model = client.create_logged_model(
                experiment_id, name, run_id, tags, dict(params), model_type
            )
        if model.model_id not in output_model_ids(run):
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
        return model
    return None


def finalise(client: MlflowClient, model: LoggedModel, *, is_whole: bool) -> None:
    """Mark a model as ready, or as failed if its job stopped before all its files were logged."""
    if model.status != LoggedModelStatus.READY:
        client.finalize_logged_model(model.model_id, "READY" if is_whole else "FAILED")


def logged_model_of(client: MlflowClient, run: Run, name: str) -> LoggedModel | None:
    """Return the run's LoggedModel of this name, unless it has none or that was deleted."""
    for model_id in output_model_ids(run):
        with suppress_mlflow_errors(*ABSENT):
            model = client.get_logged_model(model_id)
            if model.name == name:
                return model
    return None


def register(store: Store, name: str, run_id: str, artifact: str) -> ModelVersion | None:
    """Return the version of `name` that holds the run's model, which is added if there is none.

    Return None if this user may not add one.
    """
    client = store.client
    with suppress_mlflow_errors("PERMISSION_DENIED"):
        with suppress_mlflow_errors("RESOURCE_ALREADY_EXISTS", "PERMISSION_DENIED"):
            client.create_registered_model(name)
        return version_from_run(client, name, run_id) or _add_version(store, name, run_id, artifact)
    return None


def version_from_run(client: MlflowClient, name: str, run_id: str) -> ModelVersion | None:
    """Return a version of the registered model `name` that this run made, if there is one."""
    versions = client.search_model_versions(f"run_id = '{run_id}'")
    return next((version for version in versions if version.name == name), None)


def _add_version(store: Store, name: str, run_id: str, artifact: str) -> ModelVersion:
    client = store.client
    run = client.get_run(run_id)
    model = logged_model_of(client, run, artifact)
    if model is None:  # The runs of version 0.1 hold their model among their own artifacts.
        return client.create_model_version(name, f"{run.info.artifact_uri}/{artifact}", run_id)
    # A separate registry would look for the LoggedModel in its own database.
    model_id = model.model_id if store.registry_uri == store.uri else None
    version = client.create_model_version(name, model.artifact_location, run_id, model_id=model_id)
    listed = json.loads(model.tags.get(_VERSIONS_TAG, "[]"))
    listed.append({"name": name, "version": version.version})
    with suppress_mlflow_errors("PERMISSION_DENIED"):  # The model may be another user's.
        client.set_logged_model_tags(model.model_id, {_VERSIONS_TAG: json.dumps(listed)})
    return version
