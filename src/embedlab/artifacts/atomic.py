"""Writing files and folders atomically, and cleaning up after a writer that was killed.

An output folder `out` is replaced through three hidden siblings. `.out.lock` keeps other writers
away, `.out.partial` receives the new files, and `.out.earlier` holds the previous output during the
swap.
"""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from rich import filesize

from embedlab.artifacts.manifest import kind_of, record_written
from embedlab.artifacts.ownership import additions, remove_earlier_output, written_names
from embedlab.errors import EmbedlabError

SPARE_BYTES = 1 << 20
"""A disk with less free space than this counts as full."""

_SCRATCH_PREFIX = "embedlab-"
_being_filled: set[Path] = set()
_watchers: list[Callable[[Path], None]] = []


@contextmanager
def atomic_file(destination: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `destination` if the block raises no error."""
    partial = _register_temporary(_hidden_sibling(destination, f"{os.getpid()}.partial"))
    try:
        with _explain_write_errors(destination):
            destination.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(destination)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def atomic_folder(destination: Path, kind: str | None = None) -> Iterator[Path]:
    """Yield an empty folder, which replaces `destination` if the block raises no error.

    Only an empty folder or an earlier output of the same kind is replaced, and by one writer at a
    time. Pass `kind` to have that checked before the block runs as well as after it. Files that a
    user added to the earlier output, or edited there, move into the new one.
    """
    target = destination.resolve()
    if target in _being_filled:  # The call is nested: a job passed its folder to a `save` method.
        yield target
        return
    _require_replaceable(destination, kind)
    if Path.cwd().is_relative_to(target):
        raise EmbedlabError("an output cannot replace the working folder.", destination)
    require_writable(target.parent, shown=destination)
    partial = _hidden_sibling(target, "partial")
    with sole_writer(target):
        _finish_swap(target)  # An earlier writer may have been killed.
        _being_filled.add(partial)
        try:
            with _explain_write_errors(destination):
                partial.mkdir()
                yield partial
                _require_replaceable(destination, kind_of(partial))
                if kind_of(partial):
                    record_written(partial)
                if target.exists():
                    target.rename(_hidden_sibling(target, "earlier"))
                partial.rename(target)
        finally:
            _being_filled.remove(partial)
            _finish_swap(target)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a temporary folder, and delete it afterwards.

    Unlike with `tempfile.TemporaryDirectory`, the path is registered before it exists, so the next
    command can remove it if this job is killed.
    """
    folder = _register_temporary(
        Path(parent or tempfile.gettempdir(), _SCRATCH_PREFIX + uuid.uuid4().hex)
    )
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        remove_temporary_path(folder)


@contextmanager
def without_additions(output: Path) -> Iterator[Path]:
    """Yield a folder that has the files of `output`, without those that a user added.

    If nothing was added, this is `output` itself.
    """
    if not additions(output):
        yield output
        return
    with scratch_folder(output.resolve().parent) as folder:  # Hard links need the same disk.
        for name in written_names(output):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                (folder / name).hardlink_to(output / name)
            except OSError:
                shutil.copyfile(output / name, folder / name)
        yield folder


@contextmanager
def sole_writer(target: Path) -> Iterator[None]:
    """Hold the write lock of `target` during the block, or raise an error if it is taken."""
    path = _register_temporary(_hidden_sibling(target, "lock"))
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise EmbedlabError("another job is writing this output.", target) from None
    with held:
        try:
            yield
        finally:
            # This is safe: filelock never grants a lock on a file that has been unlinked.
            path.unlink(missing_ok=True)


def require_writable(folder: Path, size: int = 0, *, shown: Path | None = None) -> None:
    """Create `folder`, and raise an error now if `size` bytes cannot be written there.

    The error names the path `shown`, if one is given.
    """
    with _explain_write_errors(shown or folder, permissions=True):
        folder.mkdir(parents=True, exist_ok=True)
        probe = _register_temporary(folder / f".{uuid.uuid4().hex}.partial")
        probe.touch()
        probe.unlink()
    usage = shutil.disk_usage(folder)
    needed = size + SPARE_BYTES
    if usage.total and usage.free < needed:  # A mounted bucket may report a size of 0.
        raise EmbedlabError(
            f"the disk is too full: this needs {filesize.decimal(needed)} or more, and "
            f"{filesize.decimal(usage.free)} are free. Make room, or choose a folder on "
            "another disk.",
            shown or folder,
        )


@contextmanager
def watching_temporary_paths(watcher: Callable[[Path], None]) -> Iterator[None]:
    """Call `watcher` with each temporary path that is about to be created in the block.

    A job records these, so that a later command can remove them if the job is killed.
    """
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def remove_temporary_path(path: Path) -> None:
    """Remove a scratch folder, a partial file or a lock. A lock's output is recovered too."""
    if path.name.startswith(_SCRATCH_PREFIX):
        shutil.rmtree(path, ignore_errors=True)
    elif path.suffix == ".partial":
        path.unlink(missing_ok=True)
    elif path.suffix == ".lock" and path.exists():
        target = path.with_name(path.stem.removeprefix("."))
        # If the lock is taken, its new holder has already cleaned up.
        with suppress(EmbedlabError), sole_writer(target):
            _finish_swap(target)


def _register_temporary(path: Path) -> Path:
    """Pass a temporary path to every watcher, and return it."""
    for watcher in _watchers:
        watcher(path)
    return path


def _hidden_sibling(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _require_replaceable(destination: Path, kind: str | None) -> None:
    """Raise an error unless `destination` may be replaced by an output of this kind."""
    if not destination.exists():
        return
    found = kind_of(destination)
    if found is None and not _is_empty_folder(destination):
        problem = "this exists and is not an output of embedlab's. Choose another output folder."
    elif found and kind and found != kind:
        problem = f"this is an output of kind {found!r}, not {kind!r}. Delete it or choose another."
    elif not (destination.stat().st_mode & 0o222 and os.access(destination, os.W_OK)):
        problem = "this is read-only. Make it writable, or choose another output folder."
    else:
        return
    raise EmbedlabError(problem, destination)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


def _finish_swap(target: Path) -> None:
    """Finish or roll back the replacement of `target`, wherever it was interrupted."""
    partial, earlier = _hidden_sibling(target, "partial"), _hidden_sibling(target, "earlier")
    if earlier.exists() and not target.exists():
        earlier.rename(target)
    shutil.rmtree(partial, ignore_errors=True)
    if earlier.exists():
        try:
            remove_earlier_output(earlier, target)
        except OSError as error:
            raise EmbedlabError(
                f"the new output is in place, but {error.filename} of the earlier one cannot be "
                f"moved ({error.strerror}). Take your files out of {earlier}, and delete it.",
                target,
            ) from None


@contextmanager
def _explain_write_errors(destination: Path, *, permissions: bool = False) -> Iterator[None]:
    """Turn a full disk inside the block into an error that names `destination`.

    With `permissions`, do the same for a permission error. Use that only if the block touches no
    other path.
    """
    try:
        yield
    except OSError as error:
        # NumPy reports an incomplete write without an errno.
        short = error.errno is None and str(error).endswith(" written")
        if short or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            problem = "the disk is full. Nothing was replaced. Make room, and run this again."
        elif permissions and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            problem = f"cannot write here ({error.strerror}). Choose another folder."
        else:
            raise
        raise EmbedlabError(problem, destination) from None
