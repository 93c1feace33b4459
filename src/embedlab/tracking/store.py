"""The MLflow store: the project's SQLite file, or the server that the environment names.

MLflow takes seconds to import, so only the functions that use it do.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from embedlab.core.errors import EmbedlabError, suggest
from embedlab.tracking.addresses import DATABASE, sqlite_file, sqlite_uri, without_credentials
from embedlab.tracking.moving import ROOT_TAG, follow_move


class Store:
    def __init__(self, root: Path, state: Path, server: str | None) -> None:
        """`root` holds the project's own store; `state` is a folder for a lock."""
        from mlflow import MlflowClient

        from embedlab.tracking.schema import bring_up_to_date

        self.root = root
        self.uri = server or sqlite_uri(root / DATABASE)
        # Processes that create the database or an experiment together crash.
        self._creation = FileLock(state / ("server.lock" if server else "store.lock"))
        with self._creation.acquire(poll_interval=0.25), explained():
            if not server:
                bring_up_to_date(root / DATABASE, state)
            self.client = MlflowClient(self.uri)
            if (database := sqlite_file(self.uri)) and database.is_relative_to(root):
                follow_move(database)

    def experiment(self, name: str) -> str:
        """The id of the experiment `name`, which is created or undeleted if need be."""
        with explained():
            if not (found := self.client.get_experiment_by_name(name)):
                with self._creation.acquire(poll_interval=0.25):
                    if not (found := self.client.get_experiment_by_name(name)):
                        return self._create_experiment(name)
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)

    def download(self, uri: str, folder: Path) -> Path:
        """Copy the artifact `runs:/RUN/NAME` into `folder`. NAME defaults to `model`."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        run_id, _, name = uri.removeprefix("runs:").strip("/").partition("/")
        name = name or "model"
        # The client's own download blames the path, whatever went wrong.
        with explained(f"cannot fetch {uri}"):
            location = self.client.get_run(run_id).info.artifact_uri
            artifacts = get_artifact_repository(location, self.uri)
            if name in (names := [each.path for each in artifacts.list_artifacts(None)]):
                return Path(artifacts.download_artifacts(name, str(folder)))
        raise EmbedlabError(f"{uri}: the run has no such artifact.{suggest(name, names)}")

    def _create_experiment(self, name: str) -> str:
        from mlflow.store.db.db_types import DATABASE_ENGINES

        tags = {"mlflow.experimentKind": "custom_model_development"}
        if not self.uri.startswith(tuple(DATABASE_ENGINES)):
            return self.client.create_experiment(name, tags=tags)
        # With no server to choose a place, MLflow takes the working folder, which DVC may delete.
        home = database.parent if (database := sqlite_file(self.uri)) else self.root
        folder = home / "mlartifacts" / re.sub(r"\W+", "-", name)
        return self.client.create_experiment(name, folder.as_uri(), tags | {ROOT_TAG: str(home)})


@contextmanager
def explained(problem: str = "cannot use the MLflow store") -> Iterator[None]:
    """Turn MLflow's failures into a message, without any credentials of the tracking URI."""
    try:
        yield
    except Exception as error:  # MLflow passes on those of databases' and buckets' clients
        reason = without_credentials(str(error))
        remedy = " Check MLFLOW_TRACKING_URI." if os.environ.get("MLFLOW_TRACKING_URI") else ""
        raise EmbedlabError(f"{problem}: {reason.rstrip('.')}.{remedy}") from None
