"""Delivering journals beside a job, which therefore never calls the store itself.

The sender is a process: it imports MLflow while the job works, and can be ended when a server
hangs. Only where neither matters, with MLflow loaded and no server, is it a thread.
"""

import gc
import json
import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from embedlab.tracking.journal import Journal, Spool
from embedlab.tracking.store import server_of

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, spool: Spool, own: Journal | None = None, everything: bool = False) -> None:
        """Start to deliver the waiting runs and `own`. See `Rounds` for `everything`."""
        self.run_ids: dict[str, str] = {}
        """By the name of the journal's folder."""
        self.problem = "the sender stopped before the end."
        self._refusals: set[str] = set()
        self._closing = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        if "mlflow" in sys.modules and not server_of(spool.root) and not everything:
            from embedlab.tracking.rounds import Rounds

            rounds = Rounds(spool, own, everything, self._hear)
            self._thread = threading.Thread(target=rounds.run, args=[self._closing], daemon=True)
        else:
            arguments = [spool.root, spool.state, own.folder if own else "", "1" * everything]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, arguments)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # MLflow's own messages may quote the tracking URI
                # A request that MLflow repeated unseen could create a run twice.
                env=os.environ | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"},
                start_new_session=True,  # so that it outlasts Ctrl-C, and can record it
            )
            self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def finish(self, patience: int | None) -> None:
        """Wait for the last round, but for no more than `patience` seconds of a server's silence.

        A second counts as silent if the sender computed nothing in it. So neither a busy machine
        nor a long upload is taken for a server that hangs.
        """
        try:
            self._closing.set()
            if self._process and self._process.stdin:
                with suppress(BrokenPipeError):
                    self._process.stdin.write(b"\n")
            silent, worked = 0, self._worked()
            while self._thread.is_alive():
                if patience is not None and silent >= patience:
                    self.problem = f"the tracking server kept it waiting for {patience} s."
                    break
                self._thread.join(1)
                before, worked = worked, self._worked()
                silent += worked == before
        finally:
            self.stop()

    def stop(self) -> None:
        self._closing.set()
        if self._process:
            with self._process:
                self._process.kill()
                self._thread.join()
        self._thread.join()

    def _worked(self) -> float:
        with suppress(psutil.Error):
            if self._process:
                return sum(psutil.Process(self._process.pid).cpu_times()[:2])
        return 0.0

    def _listen(self) -> None:
        assert self._process and self._process.stdout
        for line in self._process.stdout:
            with suppress(ValueError, TypeError):  # a library may print too
                self._hear(*json.loads(line))

    def _hear(self, event: str, journal: str, text: str) -> None:
        if event == "opened":
            self.run_ids[journal] = text
        elif event == "failed":
            self.problem = text
        elif text not in self._refusals:
            self._refusals.add(text)
            log.warning("%s", text)


def _main(root: str, state: str, own: str, everything: str) -> None:
    """The process. A line on its input asks for the last round; it answers in lines of JSON."""
    closing = threading.Event()

    def listen() -> None:
        for _ in sys.stdin:
            closing.set()
        os._exit(1)  # the job was killed, and the next command takes over

    def tell(*event: str) -> None:
        print(json.dumps(event), flush=True)

    threading.Thread(target=listen, daemon=True).start()
    gc.set_threshold(1_000_000)  # collecting takes a third of the time of MLflow's imports
    from embedlab.tracking.rounds import Rounds

    spool = Spool(Path(root), Path(state))
    Rounds(spool, Journal(Path(own)) if own else None, bool(everything), tell).run(closing)
    os._exit(0)  # taking MLflow apart would keep the job waiting


if __name__ == "__main__":
    _main(*sys.argv[1:])
