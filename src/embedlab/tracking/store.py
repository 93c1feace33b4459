"""The MLflow store: the project's SQLite file, or the server that the environment names.

MLflow takes seconds to import, so only the functions that use it do.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from embedlab.core.errors import EmbedlabError
from embedlab.tracking.addresses import DATABASE, sqlite_file, sqlite_uri, without_credentials
from embedlab.tracking.moving import ROOT_TAG, follow_move


class Store:
    def __init__(self, root: Path, state: Path, server: str | None) -> None:
        """`root` holds the project's own store; `state` is a folder for a lock."""
        from mlflow import MlflowClient

        self.root = root
        self.uri = server or sqlite_uri(root / DATABASE)
        # Processes that create the database or an experiment together crash.
        self._creation = FileLock(state / ("server.lock" if server else "store.lock"))
        with self._creation.acquire(poll_interval=0.25), explained():
            if not server and not (root / DATABASE).exists():
                _create(root / DATABASE, state)
            self.client = MlflowClient(self.uri)
            if not server:
                follow_move(root / DATABASE, root)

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
        """Copy the artifacts at `runs:/RUN/PATH` into `folder`. PATH defaults to `model`."""
        run_id, _, path = uri.removeprefix("runs:").strip("/").partition("/")
        with explained(f"cannot fetch {uri}"):
            return Path(self.client.download_artifacts(run_id, path or "model", str(folder)))

    def _create_experiment(self, name: str) -> str:
        tags = {"mlflow.experimentKind": "custom_model_development"}
        if not (database := sqlite_file(self.uri)):
            return self.client.create_experiment(name, tags=tags)
        # Beside the database. MLflow would choose the working folder, which DVC may delete.
        folder = database.parent / "mlartifacts" / re.sub(r"\W+", "-", name)
        tags[ROOT_TAG] = str(database.parent)
        return self.client.create_experiment(name, folder.as_uri(), tags)


def _create(database: Path, state: Path) -> None:
    """Build it aside, since a database that a kill leaves half migrated can never be opened."""
    from mlflow import MlflowClient

    for scrap in state.glob("new-*.db*"):
        scrap.unlink()
    new = state / f"new-{os.urandom(4).hex()}.db"  # MLflow remembers each name that it has opened
    MlflowClient(sqlite_uri(new))
    new.replace(database)


@contextmanager
def explained(problem: str = "cannot use the MLflow store") -> Iterator[None]:
    """Turn MLflow's failures into a message, without any credentials of the tracking URI."""
    from mlflow.exceptions import MlflowException
    from requests import RequestException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (
        MlflowException,
        RequestException,
        SQLAlchemyError,
        sqlite3.Error,
        ImportError,  # of a database's driver, or a bucket's client
    ) as error:
        reason = without_credentials(str(error))
        remedy = " Check MLFLOW_TRACKING_URI." if os.environ.get("MLFLOW_TRACKING_URI") else ""
        raise EmbedlabError(f"{problem}: {reason.rstrip('.')}.{remedy}") from None
