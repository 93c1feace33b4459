"""Looking at jobs, stores and servers from outside."""

import contextlib
import os
import signal
import socket
import subprocess
import time

import psutil


def runs(client):
    """The newest first."""
    return client.search_runs([e.experiment_id for e in client.search_experiments()])


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def steps(client, run_id, metric="train/loss"):
    return sorted(point.step for point in client.get_metric_history(run_id, metric))


def wait_until(condition, process=None):
    deadline = time.monotonic() + 600  # kernels may have to compile, on a busy machine
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.02)


def all_gone(processes):
    def gone(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(gone, processes))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def mlflow_serving(*arguments, **options):
    """Run one of MLflow's servers on loopback, and give its port."""

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    command = ["mlflow", *arguments, "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **options) as server:
        try:
            wait_until(listening, server)
            yield port
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
