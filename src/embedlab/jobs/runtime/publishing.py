"""Log a job's output to its run: content hashes, artifacts and a servable MLflow model."""

from collections.abc import Mapping
from pathlib import Path

from embedlab.artifacts.atomic import scratch_folder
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
    """Log the output as the run's artifact named `artifact`.

    For a model that can be served, MLflow's model files are added to the same artifact, so the
    weights are stored only once. With `register_as`, that model is added to the registry.
    """
    if run.attach(out, artifact) and is_servable(out):
        with scratch_folder() as package:
            write_package(out, package)
            if run.attach(package, artifact) and register_as:
                run.register(artifact, register_as)
