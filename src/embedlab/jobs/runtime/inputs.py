"""Resolve a job's inputs, which are local paths, or MLflow's `runs:/` and `models:/` URIs.

`--help` loads this module too, so anything that needs NumPy is imported where it is used.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.store import open_store


def numbered(role: str, paths: Sequence[Path]) -> dict[str, Path]:
    """Name several inputs of the same kind `role`, `role_2`, `role_3` and so on."""
    return {
        role if number == 1 else f"{role}_{number}": path
        for number, path in enumerate(paths, start=1)
    }


def is_mlflow_uri(path: Path) -> bool:
    """Return whether `path` is a URI such as `runs:/RUN_ID/model` or `models:/NAME@ALIAS`."""
    return path.parts[:1] in (("runs:",), ("models:",))


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """Yield a verified local path for an input.

    A URI is downloaded to a temporary folder, which is deleted after the block.
    """
    from embedlab.artifacts.atomic import scratch_folder
    from embedlab.artifacts.manifest import verify_file
    from embedlab.serving.packaging import remove_package

    if is_mlflow_uri(path):
        from embedlab.tracking.store.uris import download  # MLflow takes seconds to import.

        # Download the whole output, since a file such as a matrix needs the labels beside it.
        with scratch_folder() as folder:
            copy, inside = download(open_store(), path, folder)
            remove_package(copy)
            local = copy.joinpath(*inside)
            if not local.exists():
                raise EmbedlabError("the run has no such artifact.", path)
            verify_file(local)
            yield local
    elif not path.exists():
        raise EmbedlabError("no such file or folder.", path)
    elif not (path.is_file() or path.is_dir()):
        raise EmbedlabError("inputs are read more than once, so save this stream to a file.", path)
    else:
        verify_file(path)
        yield path


@contextmanager
def all_on_disk(paths: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    """Yield a verified local path for each input, under the same role."""
    with ExitStack() as stack:
        yield {role: stack.enter_context(on_disk(path)) for role, path in paths.items()}
