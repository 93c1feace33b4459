"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from embedlab.core.errors import EmbedlabError
from embedlab.core.manifest import kind_of


@contextmanager
def atomic_file(destination: Path) -> Iterator[Path]:
    """A path to write to, which replaces `destination` if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = _beside(destination, f"{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """An empty folder to fill, which replaces `destination` if the block ends well.

    Only an earlier output or an empty folder is replaced, and by one writer at a time.
    """
    _refuse_foreign(destination)
    target = destination.resolve()
    if Path.cwd().is_relative_to(target):
        raise EmbedlabError("an output cannot replace the working folder.", destination)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial, earlier = _beside(target, "partial"), _beside(target, "earlier")
    with sole_writer(target):
        _settle(target, partial, earlier)  # after a writer that was killed
        try:
            partial.mkdir()
            yield partial
            _refuse_foreign(destination)
            if target.exists():
                target.rename(earlier)
            partial.rename(target)
        finally:
            _settle(target, partial, earlier)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _refuse_foreign(destination: Path) -> None:
    empty = not destination.exists() or (destination.is_dir() and not any(destination.iterdir()))
    if not empty and kind_of(destination) is None:
        message = "this exists and is not an output of embedlab's. Choose another output folder."
        raise EmbedlabError(message, destination)


def _settle(target: Path, partial: Path, earlier: Path) -> None:
    if earlier.exists() and not target.exists():
        earlier.rename(target)
    for scrap in (partial, earlier):
        shutil.rmtree(scrap, ignore_errors=True)


@contextmanager
def sole_writer(target: Path) -> Iterator[None]:
    """Refuse to start while another job is in this block for the same `target`."""
    path = _beside(target, "lock")
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise EmbedlabError("another job is writing this output.", target) from None
    with held:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
