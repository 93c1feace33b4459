"""Opening the project's runs in order to read them."""

from typing import TYPE_CHECKING

from embedlab.core.errors import EmbedlabError
from embedlab.jobs.inputs import open_store
from embedlab.project.root import project_root
from embedlab.tracking.store import DATABASE, server_of

if TYPE_CHECKING:
    from embedlab.tracking.history import History


def has_store() -> bool:
    root = project_root()
    return bool(server_of(root)) or (root / DATABASE).exists()


def open_history() -> "History":
    """Asking in the wrong folder leaves no empty store behind."""
    if not has_store():
        raise EmbedlabError(
            "no runs are recorded here. Go to the project's folder, or set MLFLOW_TRACKING_URI.",
            project_root(),
        )
    from embedlab.tracking.history import History  # importing MLflow takes seconds

    return History(open_store())
