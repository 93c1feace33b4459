"""Inputs on disk, or in the artifacts of an earlier run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from embedlab.core.errors import EmbedlabError
from embedlab.project.root import project_root, state_folder

if TYPE_CHECKING:
    from embedlab.tracking.store import Store


def open_store() -> "Store":
    from embedlab.tracking.store import Store  # importing MLflow takes seconds

    return Store(project_root(), state_folder())


def numbered(role: str, paths: Sequence[Path]) -> dict[str, Path]:
    """Several inputs of one kind, as `role`, `role_2` and so on."""
    return {role if n == 1 else f"{role}_{n}": path for n, path in enumerate(paths, start=1)}


def is_run_uri(path: Path) -> bool:
    return path.parts[:1] == ("runs:",)


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """`path` itself, or a temporary copy of what a `runs:/` URI names."""
    if is_run_uri(path):
        # The whole output, since a file such as a matrix has its labels beside it.
        with open_store().downloaded("/".join(path.parts[:3])) as copy:
            if not (local := copy.joinpath(*path.parts[3:])).exists():
                raise EmbedlabError("the run has no such artifact.", path)
            yield local
    elif not path.exists():
        raise EmbedlabError("no such file or folder.", path)
    elif not (path.is_file() or path.is_dir()):
        raise EmbedlabError("inputs are read more than once, so save this stream to a file.", path)
    else:
        yield path


@contextmanager
def all_on_disk(paths: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    with ExitStack() as stack:
        yield {role: stack.enter_context(on_disk(path)) for role, path in paths.items()}
