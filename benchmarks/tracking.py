"""What logging costs a training loop, with a store that is well, slow, hanging or down.

python benchmarks/tracking.py [--epochs N] [--repeats N]

The graph is small, so that epochs are short and logging has as large a share as it can have.
"""

import argparse
import contextlib
import logging
import os
import signal
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import numpy as np

from embedlab import kge
from embedlab.tracking.journal import Spool
from embedlab.tracking.run import Run
from harness import header, row, seconds

HOST = "127.0.0.1"
LATENCY = 0.5
START_SECONDS = 4
"""A command loads PyTorch and its data for about this long, while its sender gets ready."""


class Timed:
    """A reporter that adds up the time spent in another."""

    def __init__(self, reporter):
        self.reporter, self.seconds = reporter, 0.0

    def progress(self, *arguments):
        self.seconds += seconds(lambda: self.reporter.progress(*arguments))

    def metrics(self, *arguments):
        self.seconds += seconds(lambda: self.reporter.metrics(*arguments))


@contextlib.contextmanager
def slow_server(folder):
    """A real `mlflow server`, behind a relay that holds back all that is sent to it."""

    def pump(source, sink, delay):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                time.sleep(delay)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((HOST, port)) as onward:
                threading.Thread(target=pump, args=(self.request, onward, LATENCY)).start()
                pump(onward, self.request, 0)

    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "mlflow",
            "server",
            f"--host={HOST}",
            f"--port={port}",
            "--workers=1",
        ],
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        cwd=tempfile.mkdtemp(dir=folder),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
                break
            time.sleep(0.2)
        with socketserver.ThreadingTCPServer((HOST, 0), Relay) as relay:
            relay.daemon_threads = True
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            yield relay.server_address[1]
            relay.shutdown()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def logged(train, root, port):
    """Seconds of training, of logging in it and of waiting after it; and if the run arrived."""
    os.environ["MLFLOW_TRACKING_URI"] = f"http://{HOST}:{port}" if port else ""
    spool = Spool(root, Path(tempfile.mkdtemp(dir=root)))
    run = Run(spool)
    run.start("benchmark", "logging", uuid.uuid4().hex)
    time.sleep(START_SECONDS)
    timed = Timed(run)
    training = seconds(lambda: train(reporter=timed))
    return training, timed.seconds, seconds(lambda: run.end("FINISHED")), not spool.waiting()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        triples = np.random.default_rng(0).integers([500, 10, 500], size=(10_000, 3))
        np.savetxt(root / "graph.tsv", triples, fmt="e%d\tr%d\te%d")
        graph = kge.read_graph(root / "graph.tsv")

        def train(epochs=options.epochs, **more):
            kge.train(graph, kge.TrainSettings(dim=64, epochs=epochs, patience=epochs), **more)

        deaf = stack.enter_context(socket.socket())
        deaf.bind((HOST, 0))
        mute = stack.enter_context(socket.create_server((HOST, 0)))
        stores = {
            "the project's own": None,
            f"server, {LATENCY} s late": stack.enter_context(slow_server(root)),
            "server that hangs": mute.getsockname()[1],
            "server that is down": deaf.getsockname()[1],
        }
        logged(lambda **more: train(1, **more), root, None)  # loads the kernels, creates the store
        alone, results = [], {name: [] for name in stores}
        for _ in range(options.repeats):
            alone.append(seconds(train))
            for name, port in stores.items():
                results[name].append(logged(train, root, port))

    header("Store", "Training, s", "In logging calls", "Wait at the end, s", "Delivered")
    row("none", f"{statistics.median(alone):.1f}", "", "", "")
    for name, repeats in results.items():
        training, inside, waiting, delivered = np.median(repeats, axis=0)
        share = f"{inside / training:.2%}"
        row(name, f"{training:.1f}", share, f"{waiting:.1f}", "yes" if delivered else "kept")


if __name__ == "__main__":
    main()
