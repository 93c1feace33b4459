"""The MLflow UI, in a light configuration: two processes, where the default starts sixteen."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from embedlab.core.errors import EmbedlabError
from embedlab.tracking.store import Store, without_credentials

HOST = "127.0.0.1"


def serve(store: Store, experiment: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the link to the runs once the page is up."""
    page = f"/#/experiments/{store.experiment(experiment)}/runs?workflowType=machine_learning"
    if store.uri.startswith(("http://", "https://")):  # a tracking server has its own UI
        announce(without_credentials(store.uri).rstrip("/") + page)
        return
    if _listening(port):
        raise EmbedlabError(f"port {port} is in use. Choose another with --port.")
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "ui", f"--host={HOST}", f"--port={port}", "--workers=1"],
        env=os.environ
        | {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        cwd=store.root,
        stdout=sys.__stderr__,
        start_new_session=True,
    )
    try:
        while server.poll() is None and not _listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            announce(f"http://{HOST}:{port}{page}")
        raise EmbedlabError(f"the MLflow UI stopped with status {server.wait()}.")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
