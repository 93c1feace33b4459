"""Free the disk space that nothing in a project needs: first list it, and then free it."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from embedlab.jobs.runtime.recovery import close_killed_runs, open_spool
from embedlab.project.root import STATE, portable_path, project_root, state_folder
from embedlab.tracking.delivery.opening import is_deleted
from embedlab.tracking.delivery.routes import current_route
from embedlab.tracking.journal import Journal
from embedlab.tracking.store import cleaning
from embedlab.tracking.store.addresses import DATABASE
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import ABSENT, suppress_mlflow_errors
from embedlab.tracking.store.sharing import link_if_same, remember


@dataclass(frozen=True)
class Waste:
    """Something that takes space for no purpose."""

    kind: str
    what: str
    size: int
    """The bytes that freeing it gives back. A file that other runs link to gives none."""
    free: Callable[[], object]


def find_waste(days: float) -> list[Waste]:
    """Return the files of deleted runs, the copies, and the checkpoints unused for `days`.

    Only the project's own store is looked at, even if runs now go to a server.
    """
    root = project_root()
    found: list[Waste] = []
    if (root / DATABASE).exists():
        store = Store(root, state_folder(), None, current_route(root).registry)
        params = root / "params.yaml"
        named = params.read_text("utf-8", "replace") if params.is_file() else ""
        deleted = [
            run
            for run in cleaning.deleted_runs(store)
            if not any(key in named for key in (run.id, *run.model_ids))
        ]
        found += _deleted_runs(store, deleted)
        found += _copies(store, set(_files(each for run in deleted for each in run.folders)))
    return [*found, *_old_checkpoints(days)]


def _deleted_runs(store: Store, runs: list[cleaning.DeletedRun]) -> Iterator[Waste]:
    unlinked: Counter[int] = Counter()
    for run in runs:
        size = 0
        for status in map(Path.stat, _files(run.folders)):
            unlinked[status.st_ino] += 1
            if unlinked[status.st_ino] == status.st_nlink:
                size += status.st_size
        yield Waste("deleted run", f"{run.id[:8]} {run.name}", size, partial(_free_run, store, run))


def _free_run(store: Store, run: cleaning.DeletedRun) -> None:
    if not is_deleted(store.client.get_run(run.id)):  # It was restored while the user was asked.
        return
    for model_id in run.model_ids:
        with suppress_mlflow_errors(*ABSENT):
            store.client.delete_logged_model(model_id)
    for folder in run.folders:
        shutil.rmtree(folder)


def _copies(store: Store, without: set[Path]) -> Iterator[Waste]:
    for entry, files in cleaning.copies(store, without):
        count = len({file.stat().st_ino for file in files})
        size = (count - 1) * files[0].stat().st_size
        what = f"{files[0].name}, {count} times"
        yield Waste("copies to link", what, size, partial(_link, store, entry, files))


def _link(store: Store, entry: Path, files: list[Path]) -> None:
    for file in files[1:]:
        link_if_same(files[0], file, file)
    remember(store, entry, files[0])


def _old_checkpoints(days: float) -> Iterator[Waste]:
    folders = sorted((project_root() / STATE).glob("checkpoints/*"))
    if folders:
        close_killed_runs(open_spool())
    for folder in filter(_is_idle, folders):
        statuses = list(map(Path.stat, _files([folder])))
        last_use = max((status.st_mtime for status in statuses), default=0)
        if time.time() - last_use >= days * 24 * 3600:
            size = sum(status.st_size for status in statuses)
            yield Waste(
                "checkpoint", portable_path(folder), size, partial(_free_checkpoint, folder)
            )


def _is_idle(checkpoints: Path) -> bool:
    """Return whether no job that is still running uses this folder."""
    journals = map(Journal, open_spool().folder.glob("[0-9]*"))
    running = [journal for journal in journals if not journal.find("end")]
    return all(portable_path(checkpoints) not in job.find("checkpoints") for job in running)


def _free_checkpoint(folder: Path) -> None:
    if _is_idle(folder):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)


def _files(folders: Iterable[Path]) -> list[Path]:
    return [path for folder in folders for path in folder.rglob("*") if path.is_file()]
