"""Decide which tracking server, model registry and workspace a run is delivered to.

The environment of the job that made the run decides, not that of the command that happens to
deliver it later.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from embedlab.tracking.store.addresses import DATABASE, redacted_address, server_of
from embedlab.tracking.store.errors import explain_store_errors


@dataclass(frozen=True)
class Route:
    """The destination of a run. Its addresses may contain credentials, so never print them."""

    server: str | None
    """The tracking URI, or None for the project's own SQLite store."""
    registry: str | None
    workspace: str | None


def current_route(root: Path) -> Route:
    """Return the destination that this process's MLflow environment variables select."""
    return Route(
        server_of(root),
        _environment_value("MLFLOW_REGISTRY_URI"),
        _environment_value("MLFLOW_WORKSPACE"),
    )


def journal_fields(root: Path) -> dict[str, str | None]:
    """Return the destination to record in a journal's `start` entry, without credentials."""
    route = current_route(root)
    return {
        "server": redacted_address(route.server),
        "registry": redacted_address(route.registry),
        "workspace": route.workspace,
        "experiment_name": _environment_value("MLFLOW_EXPERIMENT_NAME"),
        "experiment_id": _environment_value("MLFLOW_EXPERIMENT_ID"),
        "parent": _active_run_id() or _environment_value("MLFLOW_RUN_ID"),
    }


@contextmanager
def following_active_run() -> Iterator[None]:
    """Send the block's runs to the store of the user's active MLflow run, if there is one.

    With no URI set, MLflow uses a store in the working folder, and embedlab one at the project's
    root.
    """
    if not _active_run_id() or _environment_value("MLFLOW_TRACKING_URI"):
        yield
        return
    os.environ["MLFLOW_TRACKING_URI"] = sys.modules["mlflow"].get_tracking_uri()
    try:
        yield
    finally:
        del os.environ["MLFLOW_TRACKING_URI"]


def _active_run_id() -> str | None:
    """Return the run that the user's own code has started. There is none before MLflow loads."""
    mlflow = sys.modules.get("mlflow")
    run = mlflow.active_run() if mlflow else None
    return run.info.run_id if run else None


def automatic_route(start: dict[str, Any], current: Route) -> Route | None:
    """Return where any command may deliver an undelivered run, given the run's `start` entry.

    Return None if it was meant for another store, in which case it waits for `runs sync`.
    """
    registry = redacted_address(current.registry)
    same_stores = (
        start["server"] == redacted_address(current.server)
        and start.get("registry", registry) == registry
    )
    # A journal that does not record its workspace may be another team's.
    workspace_unknown = "workspace" not in start and current.server and current.workspace
    if not same_stores or workspace_unknown:
        return None
    return Route(current.server, current.registry, start.get("workspace"))


def sync_route(start: dict[str, Any], current: Route, root: Path) -> Route:
    """Return where `runs sync` delivers a run, given the run's `start` entry.

    The addresses that are set now take precedence, since they may correct a mistake. But a run for
    the project's own store goes to a server only if that store cannot be used.
    """
    workspace = start.get("workspace", current.workspace)
    registry = start.get("registry", current.registry)
    if registry and current.registry:
        registry = current.registry
    if start["server"]:
        return Route(current.server or start["server"], registry, workspace)
    if current.server and _is_refused(root / DATABASE):
        return current
    return Route(None, registry, workspace)


def _is_refused(database: Path) -> bool:
    from embedlab.tracking.store.migration import is_refused  # MLflow is slow to import.

    with explain_store_errors():
        return is_refused(database)


def _environment_value(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None
