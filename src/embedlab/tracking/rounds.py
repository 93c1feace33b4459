"""What a sender does: deliver the runs that wait, then follow its own job's as it grows."""

import hashlib
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from embedlab.tracking.addresses import (
    DATABASE,
    destination,
    server_of,
    shown_address,
    without_credentials,
)
from embedlab.tracking.delivery import Delivery
from embedlab.tracking.journal import Journal, Spool
from embedlab.tracking.store import Store

ROUND_SECONDS = 2.0
LAST_ROUNDS = 3

Tell = Callable[[str, str, str], None]
"""Takes an event (`opened`, `failed` or `refused`), a journal's name, and a run id or message."""


class Rounds:
    def __init__(self, spool: Spool, own: Journal | None, everything: bool, tell: Tell) -> None:
        """Without `everything`, runs that were meant for another store are left waiting."""
        self._spool, self._own, self._everything, self._tell = spool, own, everything, tell
        self._server = server_of(spool.root)
        self._stores: dict[str | None, Store] = {}
        self._deliveries: dict[Path, Delivery] = {}

    def run(self, closing: threading.Event) -> None:
        while not closing.is_set():
            self._round()
            closing.wait(ROUND_SECONDS)
        for _ in range(LAST_ROUNDS):
            if self._round():
                return
            time.sleep(0.3)

    def _round(self) -> bool:
        """Whether the job's own run, or else every waiting one, is now up to date."""
        done = True
        if not self._own or self._own.folder not in self._deliveries:
            # The older go first, so that a run finds those that made its inputs.
            done = all([self._deliver_waiting(journal) for journal in self._spool.waiting()])  # noqa: C419
        if self._own:
            begun = self._own.folder in self._deliveries or self._own.find("start")
            return not begun or self._deliver(self._own, self._server)
        return done

    def _deliver_waiting(self, journal: Journal) -> bool:
        if not (starts := journal.find("start")):
            return True  # another sender has delivered it
        meant = starts[0]["server"]
        if not self._everything and meant != shown_address(self._server):
            return True
        server = destination(meant, self._server)
        name = hashlib.sha256(str(shown_address(server)).encode()).hexdigest()[:8]
        with FileLock(self._spool.state / f"delivery-{name}.lock").acquire(poll_interval=0.25):
            return not journal.path.exists() or self._deliver(journal, server)

    def _deliver(self, journal: Journal, server: str | None) -> bool:
        name = journal.folder.name
        try:
            if server not in self._stores:
                self._stores[server] = Store(self._spool.root, self._spool.state, server)
            if not (delivery := self._deliveries.pop(journal.folder, None)):
                refused = partial(self._complain, "refused", name)
                delivery = Delivery(self._stores[server], journal, refused)
                self._tell("opened", name, delivery.run_id)
            if delivery.advance():
                self._spool.discard(journal)
            else:
                self._deliveries[journal.folder] = delivery
        except Exception as error:  # from MLflow, its database, or the client of a bucket
            self._complain("failed", name, _cause(error, server))
            return False
        return True

    def _complain(self, event: str, name: str, message: str) -> None:
        self._tell(event, name, without_credentials(message)[:500])


def _cause(error: BaseException, server: str | None) -> str:
    """The system's own few words, such as `Connection refused`, if they lie behind the error."""
    cause: BaseException | None = error
    while cause and not (isinstance(cause, OSError) and cause.strerror):
        cause = cause.__cause__ or cause.__context__
    reason = cause.strerror if isinstance(cause, OSError) else " ".join(str(error).split())
    return f"{shown_address(server) or DATABASE}: {str(reason).rstrip('.')}."
