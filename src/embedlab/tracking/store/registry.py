"""The calls to MLflow's model registry that promoting a model needs."""

from collections.abc import Mapping
from pathlib import Path

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from embedlab.errors import EmbedlabError
from embedlab.tracking.store import models
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import explain_store_errors, suppress_mlflow_errors
from embedlab.tracking.store.uris import resolve


class RegisteredModel:
    """One name in the registry, which need not exist yet. Versions are given by their numbers."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._client, self.name = store, store.client, name

    def aliases(self) -> dict[str, str]:
        """Return the version that has each alias."""
        with explain_store_errors(), suppress_mlflow_errors("RESOURCE_DOES_NOT_EXIST"):
            aliases = self._client.get_registered_model(self.name).aliases
            return {alias: str(version) for alias, version in aliases.items()}
        return {}

    def version_from_run(self, run_id: str) -> str | None:
        """Return a version that this run made, if there is one."""
        with explain_store_errors():
            found = models.version_from_run(self._client, self.name, run_id)
        return str(found.version) if found else None

    def can_add(self, run_id: str, artifact: str) -> bool:
        """Return whether the run holds a model. It may have been deleted, or never have arrived."""
        # `MlflowClient.list_artifacts` would look for a LoggedModel in MLflow's default store.
        found = resolve(self._store, Path(f"runs:/{run_id}/{artifact}"))
        with explain_store_errors():
            files = get_artifact_repository(found.location, self._store.uri)
            return bool(files.list_artifacts(found.artifact or None))

    def add(self, run_id: str, artifact: str) -> str:
        """Register the run's model, and return its version."""
        with explain_store_errors():
            added = models.register(self._store, self.name, run_id, artifact)
        if added is None:
            raise EmbedlabError(
                f"you may not add a version to the model {self.name!r}. Ask its owner for the EDIT "
                "permission."
            )
        return str(added.version)

    def replace_tags(self, version: str, prefix: str, tags: Mapping[str, str]) -> None:
        """Set the tags `prefix + key` of a version, and delete its others with that prefix."""
        client = self._client
        with explain_store_errors(f"cannot tag version {version} of {self.name!r}"):
            for key in client.get_model_version(self.name, version).tags:
                if key.startswith(prefix) and key.removeprefix(prefix) not in tags:
                    client.delete_model_version_tag(self.name, version, key)
            for key, value in tags.items():
                client.set_model_version_tag(self.name, version, prefix + key, value)

    def set_alias(self, alias: str, version: str) -> None:
        """Give `alias` to a version, which takes it from any other."""
        with explain_store_errors(f"cannot set the alias {self.name}@{alias}"):
            self._client.set_registered_model_alias(self.name, alias, version)
