"""Manage a job's checkpoint folder, so that rerunning an interrupted job resumes its run."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from embedlab.project.root import portable_path, project_root, state_folder
from embedlab.settings import Settings


def checkpoint_folder(
    kind: str, settings: Settings, hashes: Mapping[str, str], out: Path | None
) -> Path:
    """Return the checkpoint folder for a job.

    Its name is a hash of the command, settings, inputs, output path and embedlab's source code, so
    two jobs share a folder only if one can safely resume from the other's checkpoint.
    """
    out_path = portable_path(out.resolve()) if out else None
    job = [kind, settings.model_dump(mode="json"), hashes, out_path]
    digest = hashlib.sha256(json.dumps(job, sort_keys=True).encode())
    for source in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(source.read_bytes())
    return state_folder() / "checkpoints" / digest.hexdigest()[:16]


@contextmanager
def resumable_run_key(checkpoints: Path) -> Iterator[str]:
    """Yield the key that identifies the job's MLflow run.

    If the folder holds a checkpoint, this is the key of the run that saved it. The folder is
    deleted afterwards, unless the block failed and left a checkpoint to resume from.
    """
    key_file = checkpoints / "run_key"
    finished = False
    try:
        if not (_is_resumable(checkpoints) and key_file.exists()):
            checkpoints.mkdir(parents=True, exist_ok=True)
            key_file.write_text(uuid.uuid4().hex)
        # A copy of the project may share the original's server, but must not write to its run.
        yield hashlib.sha256(key_file.read_bytes() + bytes(project_root())).hexdigest()[:32]
        finished = True
    finally:
        if finished or not _is_resumable(checkpoints):
            shutil.rmtree(checkpoints, ignore_errors=True)


def clear_after_kill(checkpoints: Path) -> None:
    """Delete a killed job's partly written files, and keep only complete checkpoints."""
    if not _is_resumable(checkpoints):
        shutil.rmtree(checkpoints, ignore_errors=True)
    for partial in filter(Path.is_file, checkpoints.rglob("*.partial")):
        partial.unlink()


def _is_resumable(checkpoints: Path) -> bool:
    """Return whether the folder holds a training's checkpoint, or a search's finished trials."""
    return any(checkpoints.rglob("*.safetensors")) or any(checkpoints.glob("*.json"))
