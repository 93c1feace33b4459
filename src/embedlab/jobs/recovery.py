"""Picking up after jobs that were killed, and after a store that could not be reached."""

import shutil
from contextlib import suppress
from pathlib import Path

from embedlab.core.atomic import clear_scrap
from embedlab.core.errors import EmbedlabError
from embedlab.project.root import project_root, state_folder
from embedlab.tracking.journal import Journal, Spool
from embedlab.tracking.run import PATIENCE_SECONDS
from embedlab.tracking.sender import Sender
from embedlab.tracking.store import server_of, shown_address

SYNC_PATIENCE_SECONDS = 60


def open_spool() -> Spool:
    return Spool(project_root(), state_folder())


def catch_up(*, wait_for_server: bool = True) -> None:
    """Close the orphans, and deliver the runs that wait for the store in use.

    Without `wait_for_server`, a server, which may still be down, is tried only for new orphans.
    """
    spool = open_spool()
    server = shown_address(server_of(spool.root))
    if close_orphans(spool) or wait_for_server or not server:
        starts = [start for journal in spool.waiting() for start in journal.find("start")]
        if any(start["server"] == server for start in starts):
            Sender(spool).finish(PATIENCE_SECONDS["KILLED"] if server else None)


def sync() -> list[dict[str, str | None]]:
    """Deliver every run that waits, and return the name and id of each."""
    spool = open_spool()
    close_orphans(spool)
    names = {journal: s["name"] for journal in spool.waiting() for s in journal.find("start")}
    if not names:
        return []
    sender = Sender(spool, everything=True)
    sender.finish(SYNC_PATIENCE_SECONDS)
    if left := sum(journal.path.exists() for journal in names):
        raise EmbedlabError(
            f"{left} of {len(names)} runs could not be delivered: {sender.problem} They are kept. "
            "Check the server and MLFLOW_TRACKING_URI, and run this again."
        )
    return [
        {"run_id": sender.run_ids.get(journal.folder.name), "name": name}
        for journal, name in names.items()
    ]


def close_orphans(spool: Spool) -> bool:
    """Clear the scraps of killed jobs, end their journals, and say whether there were any."""
    with spool.abandoned() as journals:
        orphans = [journal for journal in journals if not journal.find("end")]
        for journal in orphans:
            with suppress(OSError):  # it is tried again by the next command
                _close(spool, journal)
    return bool(orphans)


def portable_path(path: Path) -> str:
    """From the project's root if it lies there, so that it stays right when the project moves."""
    path, root = path.parent.resolve() / path.name, project_root()
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def is_resumable(checkpoints: Path) -> bool:
    return any(checkpoints.rglob("*.safetensors"))


def _close(spool: Spool, journal: Journal) -> None:
    # A copy of a project must leave alone what may belong to a job of the original.
    at_home = all(origin["root"] == str(spool.root) for origin in journal.find("origin"))
    for scrap in map(Path, journal.find("scrap")):
        if at_home or not scrap.is_absolute():
            with suppress(OSError):  # its disk may be gone, or read-only
                clear_scrap(spool.root / scrap)
    for folder in (spool.root / name for name in journal.find("checkpoints")):
        if not is_resumable(folder):
            shutil.rmtree(folder, ignore_errors=True)
        for scrap in filter(Path.is_file, [*folder.rglob("*.partial"), *folder.rglob(".tmp*")]):
            scrap.unlink()
    if journal.find("start"):
        journal.add("end", {"status": "KILLED", "time": journal.path.stat().st_mtime_ns // 10**6})
        journal.flush()
    else:
        spool.discard(journal)
