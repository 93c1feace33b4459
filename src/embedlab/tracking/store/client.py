"""Connect to the MLflow store: the project's SQLite file, or the server in MLFLOW_TRACKING_URI.

MLflow takes seconds to import, so it is imported inside the functions that use it.
"""

import re
from pathlib import Path

from filelock import FileLock

from embedlab.errors import EmbedlabError
from embedlab.tracking.store.addresses import ARTIFACTS_FOLDER, DATABASE, sqlite_file, sqlite_uri
from embedlab.tracking.store.errors import explain_store_errors
from embedlab.tracking.store.own_runs import mark_checked
from embedlab.tracking.store.relocation import ROOT_TAG, update_artifact_locations


class Store:
    """An MLflow client, with the checks and locks that make opening its database safe."""

    def __init__(
        self, root: Path, state: Path, server: str | None, registry: str | None = None
    ) -> None:
        """Open `server`, or if that is None, the SQLite store in the project folder `root`.

        Lock files go in the folder `state`. Models are registered in `registry`, which by default
        is the store itself.
        """
        from mlflow import MlflowClient

        from embedlab.tracking.store.migration import bring_up_to_date

        self.root, self.state = root, state
        self.own_database = None if server else root / DATABASE
        self.uri = server or sqlite_uri(root / DATABASE)
        self.registry_uri = registry or self.uri
        database = sqlite_file(self.uri)
        # MLflow crashes if two processes create the database or an experiment at the same time.
        self._creation = FileLock(state / ("store.lock" if database else "server.lock"))
        with self._creation.acquire(poll_interval=0.25), explain_store_errors():
            if database and database.parent == root and not database.is_symlink():
                bring_up_to_date(database, state)
            for uri in {self.uri, self.registry_uri}:
                _check_database(uri)
            self.client = MlflowClient(self.uri, self.registry_uri)
            if database and database.is_relative_to(root):
                update_artifact_locations(database)
            if self.own_database:
                mark_checked(self.own_database, state)

    def create_experiment(self, name: str) -> str:
        """Create an experiment, and return its id."""
        tags = {"mlflow.experimentKind": "custom_model_development"}
        location = None
        if _is_database(self.uri):
            # Without a server, MLflow stores artifacts in the working folder, which DVC may delete.
            # Store them beside the database instead, following a symlink to it.
            database = sqlite_file(self.uri)
            home = database.resolve().parent if database else self.root
            folder_name = re.sub(r"\W+", "-", name)[:50].strip("-")
            location = (home / ARTIFACTS_FOLDER / folder_name).as_uri()
            tags[ROOT_TAG] = str(home)
        with self._creation.acquire(poll_interval=0.25):
            return self.client.create_experiment(name, location, tags)


def _is_database(uri: str) -> bool:
    from mlflow.store.db.db_types import DATABASE_ENGINES

    return uri.startswith(tuple(DATABASE_ENGINES))


def _check_database(uri: str) -> None:
    """Refuse a database that MLflow would migrate, or a symlink into a missing folder."""
    from embedlab.tracking.store.migration import require_current

    file = sqlite_file(uri)
    if file and not file.exists():
        if file.is_symlink() and not file.resolve().parent.exists():
            raise EmbedlabError(f"{file} is a link to {file.resolve()}, whose folder is missing.")
    elif _is_database(uri):
        require_current(uri)
