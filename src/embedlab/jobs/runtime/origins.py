"""Find the run that made a model, and the data that it was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from embedlab.jobs.runtime.inputs import is_mlflow_uri, on_disk
from embedlab.jobs.runtime.store import has_store, open_history
from embedlab.project.hashes import input_hash
from embedlab.project.root import project_root
from embedlab.settings import Settings

S = TypeVar("S", bound=Settings)


def training_data(
    model: Path, role: str, reading: type[S], copies: Sequence[Path] = ()
) -> tuple[list[Path], S] | None:
    """Return the inputs in `role` of the run that made the folder `model`, and how it read them.

    They are looked for at `copies`, if any are given, and otherwise where the run found them.
    Return None if that run is not in the store, or if the files there are not the same.
    """
    for run in open_history().find_producers(input_hash(model)) if has_store() else []:
        inputs = [each for name, each in run.inputs.items() if name.partition("_")[0] == role]
        paths = list(copies) or [_located(Path(each.path)) for each in inputs]
        if inputs and sorted(map(_hash, paths)) == sorted(each.hash for each in inputs):
            given = {key: run.settings[key] for key in reading.model_fields if key in run.settings}
            return paths, reading.parse(given)
    return None


def _located(path: Path) -> Path:
    """Return a run's input as seen from here. The job was usually started at the project's root."""
    return path if is_mlflow_uri(path) or path.exists() else project_root() / path


def _hash(path: Path) -> str:
    if not is_mlflow_uri(path) and not path.exists():
        return ""
    with on_disk(path) as local:
        return input_hash(local)
