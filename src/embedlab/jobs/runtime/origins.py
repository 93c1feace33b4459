"""Find the run that made a model, and the data that it was trained on."""

from pathlib import Path
from typing import TypeVar

from embedlab.jobs.runtime.inputs import is_mlflow_uri
from embedlab.jobs.runtime.store import has_store, open_history
from embedlab.project.hashes import input_hash
from embedlab.settings import Settings

S = TypeVar("S", bound=Settings)


def training_data(model: Path, role: str, reading: type[S]) -> tuple[list[Path], S] | None:
    """Return the inputs in `role` of the run that made the folder `model`, and how it read them.

    Return None if that run is not in the store, or if those files have changed or moved.
    """
    for run in open_history().find_producers(input_hash(model)) if has_store() else []:
        inputs = [each for name, each in run.inputs.items() if name.partition("_")[0] == role]
        paths = [Path(each.path) for each in inputs]
        is_unchanged = all(
            is_mlflow_uri(path) or (path.exists() and input_hash(path) == each.hash)
            for path, each in zip(paths, inputs, strict=True)
        )
        if paths and is_unchanged:
            given = {key: run.settings[key] for key in reading.model_fields if key in run.settings}
            return paths, reading.parse(given)
    return None
