"""The MLflow store: the project's SQLite file, or the server that the environment names."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from embedlab.core.errors import EmbedlabError


class Store:
    def __init__(self, root: Path, state: Path) -> None:
        """`root` holds the project's own store; `state` is a folder for a lock."""
        self.root = root
        self.server = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = self.server or f"sqlite:///{root / 'mlflow.db'}"
        # Processes that create the database or an experiment together crash.
        self._creation = FileLock(state / "store.lock")
        with self._creation, explained():
            self.client = MlflowClient(self.uri)

    def experiment(self, name: str) -> str:
        """The id of the experiment `name`, which is created or undeleted if need be."""
        with self._creation, explained():
            if found := self.client.get_experiment_by_name(name):
                if found.lifecycle_stage == "deleted":
                    self.client.restore_experiment(found.experiment_id)
                return str(found.experiment_id)
            folder = self.root / "mlartifacts" / re.sub(r"\W+", "-", name)
            return self.client.create_experiment(
                name,
                artifact_location=None if self.server else folder.as_uri(),
                tags={"mlflow.experimentKind": "custom_model_development"},
            )

    @contextmanager
    def downloaded(self, uri: str) -> Iterator[Path]:
        """A temporary copy of the artifacts at `runs:/RUN/PATH`. PATH defaults to `model`."""
        run_id, _, path = uri.removeprefix("runs:").strip("/").partition("/")
        with tempfile.TemporaryDirectory(prefix="embedlab-") as folder:
            with explained(f"cannot fetch {uri}"):
                copy = self.client.download_artifacts(run_id, path or "model", folder)
            yield Path(copy)


@contextmanager
def explained(problem: str = "cannot use the MLflow store") -> Iterator[None]:
    """Turn MLflow's failures into a message, without any credentials of the tracking URI."""
    try:
        yield
    except MlflowException as error:
        reason = without_credentials(str(error.message))
        remedy = " Check MLFLOW_TRACKING_URI." if os.environ.get("MLFLOW_TRACKING_URI") else ""
        raise EmbedlabError(f"{problem}: {reason.rstrip('.')}.{remedy}") from None


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
