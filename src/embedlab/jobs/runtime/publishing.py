"""Log a job's output to its run: content hashes, artifacts and a servable MLflow model."""

from collections.abc import Mapping
from pathlib import Path

from embedlab.artifacts.atomic import scratch_folder
from embedlab.artifacts.manifest import kind_of
from embedlab.project.hashes import dvc_hash, file_hashes, folder_hash
from embedlab.serving.packaging import is_servable, write_package
from embedlab.tracking.lineage import file_tags
from embedlab.tracking.run import Run


def output_tags(folder: Path, outputs: Mapping[str, str]) -> dict[str, str]:
    """Return the lineage tags that hold the content hashes of a job's output.

    If the job has an output folder, its files are read from `folder`. Otherwise each file in
    `outputs` is hashed.
    """
    if "out" not in outputs:
        paths = filter(Path.is_file, map(Path, outputs.values()))
        return file_tags({path.name: dvc_hash(path) for path in paths})
    files = file_hashes(folder)
    return {"output.path": outputs["out"], "output.hash": folder_hash(files)} | file_tags(files)


def publish(run: Run, out: Path, artifact: str, register_as: str | None) -> None:
    """Log the output under the name `artifact`, so that `runs:/RUN_ID/ARTIFACT` gives it back.

    A model that can be served becomes a LoggedModel, with MLflow's files beside its own, so the
    weights are stored only once. With `register_as`, that model is added to the registry.
    """
    if not is_servable(out):
        run.attach(out, artifact)
        return
    with scratch_folder() as package:
        write_package(out, package)
        run.attach_model([out, package], artifact, str(kind_of(out)), register_as)
