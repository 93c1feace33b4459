"""Store each content once in the project's own store, by hard-linking identical artifacts.

Every run keeps a whole folder of its own, so MLflow needs to know nothing of this, and deleting
one run's files never harms another's. `log_artifact` replaces a file, but `log_artifacts` writes
into it, so only embedlab's own files are linked. They are not made read-only, since MLflow's
downloads would then be too, and a second download into the same folder would fail.
"""

import filecmp
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlparse
from urllib.request import url2pathname

from embedlab.tracking.store.addresses import ARTIFACTS_FOLDER
from embedlab.tracking.store.client import Store

MIN_SHARED_BYTES = 4096
"""A smaller file takes one block of the disk, as its entry in the index would."""


@contextmanager
def storing_once(store: Store, file: Path, location: str, path: PurePosixPath) -> Iterator[bool]:
    """Yield True if `file` has been stored as a link, or False if the block has to upload it.

    It belongs at `path` under the artifact URI `location`.
    """
    folder = own_folder(store, location)
    if folder is None or file.stat().st_size < MIN_SHARED_BYTES:
        yield False
        return
    destination, entry = folder / path, index_entry(store, file)
    is_linked = False
    with suppress(OSError):  # The content is new, its file was deleted, or the disk has no links.
        is_linked = link_if_same(store.root / entry.read_text("utf-8"), file, destination)
    yield is_linked
    with suppress(OSError):
        remember(store, entry, destination)


def own_folder(store: Store, location: str) -> Path | None:
    """Return the folder of an artifact URI if it is in the project's own store, or else None."""
    address = urlparse(location)
    folder = Path(url2pathname(address.path)).resolve()
    is_inside = (store.root / ARTIFACTS_FOLDER).resolve() in folder.parents
    return folder if address.scheme in ("file", "") and is_inside else None


def index_entry(store: Store, file: Path) -> Path:
    """Return the file in which the index names an artifact with the content of `file`."""
    with file.open("rb") as content:
        return store.state / "contents" / hashlib.file_digest(content, "sha256").hexdigest()


def remember(store: Store, entry: Path, artifact: Path) -> None:
    """Point an entry of the index at `artifact`, by a path that holds if the project is moved."""
    inside = artifact.relative_to((store.root / ARTIFACTS_FOLDER).resolve())
    entry.parent.mkdir(exist_ok=True)
    entry.write_text(f"{ARTIFACTS_FOLDER}/{inside.as_posix()}", "utf-8")


def link_if_same(stored: Path, file: Path, destination: Path) -> bool:
    """Make `destination` a link to `stored`, if that has the bytes of `file`. Say if it has."""
    if not filecmp.cmp(stored, file, shallow=False):
        return False
    destination.parent.mkdir(parents=True, exist_ok=True)
    link = destination.with_name(f".{destination.name}.link")
    try:
        link.unlink(missing_ok=True)
        link.hardlink_to(stored)
        link.replace(destination)
    finally:
        link.unlink(missing_ok=True)
    return True
