"""Start the MLflow UI, and build links to its pages.

The UI runs in a light configuration of two processes, where MLflow's default starts sixteen.
"""

import contextlib
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from embedlab.errors import EmbedlabError
from embedlab.tracking.delivery.routes import current_route
from embedlab.tracking.records import RunRecord
from embedlab.tracking.store.addresses import redacted_address
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import explain_store_errors, suppress_mlflow_errors

HOST = "127.0.0.1"
_NAME_COLUMN, _NAME_PIXELS = "attributes.`Run Name`", 320


@dataclass(frozen=True)
class ModelList:
    """The columns of the UI's list of an experiment's models. The first score sorts it."""

    experiment_id: str
    scores: Sequence[str]
    settings: Sequence[str]


def is_tracking_server(store: Store) -> bool:
    """Return whether the store is an HTTP tracking server, which already serves a UI."""
    return store.uri.startswith(("http://", "https://"))


def comparison_link(store: Store, runs: Sequence[RunRecord], port: int) -> str:
    """Return the URL of MLflow's page that compares these runs."""
    lists = {
        "runs": [run.id for run in runs],
        "experiments": sorted({run.experiment_id for run in runs}),
    }
    query = urlencode({key: json.dumps(ids, separators=(",", ":")) for key, ids in lists.items()})
    return f"{_ui_address(store, port)}/#/compare-runs?{query}&{_view_query(store)}"


def models_link(store: Store, view: ModelList | None, port: int) -> str:
    """Return the URL of the list of runs that made a model, or of all experiments without a `view`.

    The UI's Models tab takes no order or columns from a link. The list of runs takes them from a
    view that is saved as a tag of the experiment, as its Share button does.
    """
    if view is None:
        return f"{_ui_address(store, port)}/#/experiments?{_view_query(store)}"
    scores = [f"metrics.`{name}`" for name in view.scores]
    columns = [*scores, *(f"params.`{name}`" for name in view.settings), "attributes.`Models`"]
    # Trials and evaluations have scores too, but no output.
    query = {"searchFilter": "tags.`output.hash` LIKE '%'"}
    if scores:
        query["searchFilter"] += f" and {scores[0]} >= 0"
        query["orderByKey"] = scores[0]
    layout = {
        "orderByAsc": False,
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": dict.fromkeys(columns[:-1], 115) | {_NAME_COLUMN: _NAME_PIXELS},
    }
    state = json.dumps(query | layout)
    key = f"embedlab-{hashlib.sha256(state.encode()).hexdigest()[:8]}"
    # Without the right to save the view, the link still filters and sorts.
    with explain_store_errors(), suppress_mlflow_errors("PERMISSION_DENIED"):
        store.client.set_experiment_tag(view.experiment_id, f"mlflow.sharedViewState.{key}", state)
        query = {"viewStateShareKey": key}
    page = f"experiments/{view.experiment_id}/runs"
    return f"{_ui_address(store, port)}/#/{page}?{urlencode(query)}&{_view_query(store)}"


def serve(store: Store, port: int, announce: Callable[[], None]) -> None:
    """Run the UI until interrupted, and call `announce` once it is up.

    A tracking server has its own UI, so for one nothing is started.
    """
    if is_tracking_server(store):
        announce()
        return
    if _is_listening(port):
        raise EmbedlabError(f"port {port} is in use. Choose another with --port.")
    server = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "mlflow",
            "ui",
            f"--host={HOST}",
            f"--port={port}",
            "--workers=1",
            "--uvicorn-opts=--no-access-log",  # The access log would scroll the link away.
        ],
        env=os.environ
        | {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        cwd=store.root,
        stdout=sys.__stderr__,
        start_new_session=True,
    )
    try:
        while server.poll() is None and not _is_listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            announce()
        raise EmbedlabError(f"the MLflow UI stopped with status {server.wait()}.")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _ui_address(store: Store, port: int) -> str:
    own = redacted_address(store.uri) if is_tracking_server(store) else None
    return (own or f"http://{HOST}:{port}").rstrip("/")


def _view_query(store: Store) -> str:
    """Return the query string that selects the right view and workspace in the UI."""
    # Without this, a browser's first visit opens MLflow's GenAI pages.
    query = {"workflowType": "machine_learning"}
    if is_tracking_server(store) and (workspace := current_route(store.root).workspace):
        query["workspace"] = workspace
    return urlencode(query)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
