"""Open the current project's MLflow store for reading."""

from typing import TYPE_CHECKING

from embedlab.errors import EmbedlabError
from embedlab.project.root import has_journals, project_root, state_folder
from embedlab.project.run_settings import ProjectSettings, project_settings
from embedlab.tracking.journal import PROJECT_TAG
from embedlab.tracking.records import RunRecord
from embedlab.tracking.store.addresses import DATABASE, server_of
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import explain_store_errors
from embedlab.tracking.store.own_runs import read_runs, was_checked
from embedlab.tracking.store.relocation import update_artifact_locations

if TYPE_CHECKING:
    from embedlab.tracking.history import History


def has_store() -> bool:
    """Return whether a tracking server is configured or the project has its own store."""
    root = project_root()
    return bool(server_of(root)) or (root / DATABASE).exists()


def open_store() -> Store:
    """Open the current store, and deliver the runs that are waiting for it."""
    from embedlab.jobs.runtime.recovery import (
        deliver_pending_runs,  # Too slow to load for `--help`.
    )

    root = project_root()
    store = Store(root, state_folder(), server_of(root))
    deliver_pending_runs()
    return store


def open_history() -> "History":
    """Open the recorded runs. If there is no store, raise an error instead of creating one."""
    if not has_store():
        raise EmbedlabError(
            "no runs are recorded here. Go to the project's folder, or set MLFLOW_TRACKING_URI.",
            project_root(),
        )
    from embedlab.tracking.history import History  # MLflow takes seconds to import.

    return History(open_store())


def current_project() -> ProjectSettings:
    """Return what the project's `params.yaml` says about all its runs."""
    return project_settings(project_root() / "params.yaml")


def project_on_server() -> str | None:
    """Return the name that tells this project's runs from others' on a server, if it has one."""
    return current_project().experiment if server_of(project_root()) else None


def recorded_runs(*, all_projects: bool = False) -> list[RunRecord]:
    """Return the project's runs, newest first. Its own store is read without loading MLflow."""
    root = project_root()
    database = root / DATABASE
    is_ready = database.exists() and not has_journals() and was_checked(database, state_folder())
    if is_ready and not server_of(root):
        with explain_store_errors():
            update_artifact_locations(database)
            return read_runs(database)
    runs = open_history().runs()
    project = None if all_projects else project_on_server()
    return [run for run in runs if project is None or run.tags.get(PROJECT_TAG) == project]
