"""Helpers that observe jobs, stores and servers from the outside."""

import contextlib
import http.client
import http.server
import json
import os
import signal
import socket
import subprocess
import threading
import time

import psutil


def runs(client):
    """Return all the store's runs, newest first."""
    return client.search_runs([e.experiment_id for e in client.search_experiments()])


def contents(folder):
    """Return the bytes of every file in a folder, by relative path."""
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def keep_run(root, *entries, time=1000, **start):
    """Write an exited job's journal. Without `start`, it has only version 0.1's fields."""
    folder = root / f".embedlab/runs/{time}-a"
    folder.mkdir(parents=True)
    usual = {"experiment": "kge train", "name": "m", "key": "k", "time": time, "server": None}
    origin = {"format_version": start.pop("format_version", 1), "root": str(root)}
    lines = map(json.dumps, [["origin", origin], ["start", usual | start], *entries])
    (folder / "journal.jsonl").write_text("".join(f"\n{line}\n" for line in lines))
    return folder


def steps(client, run_id, metric="train/loss"):
    """Return the sorted steps at which a run logged a metric."""
    return sorted(point.step for point in client.get_metric_history(run_id, metric))


def wait_until(condition, process=None):
    """Poll until `condition()` is true. Fail if `process` exits first."""
    deadline = time.monotonic() + 600  # kernels may have to compile, on a busy machine
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.02)


def all_gone(processes):
    """Return whether all these processes have exited."""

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
    """Run one of MLflow's servers on loopback, and yield its port."""

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    command = ["mlflow", *arguments, "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    environment = options.pop("env", os.environ) | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **options) as server:
        try:
            wait_until(listening, server)
            yield port
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


class Relay(http.server.ThreadingHTTPServer):
    """A proxy that injects network and server failures.

    `fault` is called with each request's path, and may return `hang`, `lose the answer` or an HTTP
    status.
    """

    def __init__(self, port, server_port):
        super().__init__(("127.0.0.1", port), Forwarder)
        self.server_port, self.fault = server_port, lambda path: None
        self.address = f"http://127.0.0.1:{self.server_address[1]}"
        self.bytes_a_second = float("inf")
        self.logins, self.closed = set(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_close(self):
        self.closed.set()
        self.shutdown()
        super().server_close()


class Forwarder(http.server.BaseHTTPRequestHandler):
    def forward(self):
        body, size = bytearray(), int(self.headers.get("Content-Length", 0))
        while piece := self.rfile.read(min(size - len(body), 65536)):
            body += piece
            time.sleep(len(piece) / self.server.bytes_a_second)
        self.server.logins.add(self.headers.get("Authorization"))
        if (fault := self.server.fault(self.path)) == "hang":
            self.server.closed.wait()
            return
        if isinstance(fault, int):
            self.send_error(fault)
            return
        onward = http.client.HTTPConnection("127.0.0.1", self.server.server_port)
        with contextlib.closing(onward):
            onward.request(self.command, self.path, body, dict(self.headers))
            reply = onward.getresponse()
            answer = reply.read()
        if fault != "lose the answer":
            self.send_response(reply.status)
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_POST = do_PUT = do_PATCH = forward  # noqa: N815

    def log_message(self, *arguments):
        pass
