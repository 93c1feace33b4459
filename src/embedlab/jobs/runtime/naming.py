"""Name a job's run, and tag it with where it came from."""

import getpass
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from embedlab.project.git import current_commit
from embedlab.project.stage import stage_tags

_MAX_TITLE_LENGTH = 250
"""The longest run name that every MLflow backend accepts."""


def short_name(path: Path) -> str:
    """Return the last part of a path, or a registered model's name and version."""
    return "/".join(path.parts[1:]) if path.parts[:1] == ("models:",) else path.name


def run_title(name: str, model: str | None, inputs: Mapping[str, Path]) -> str:
    """Return a run name such as `small: rotate on hpo`, after the DVC experiment's name if any."""
    # Roles with an underscore, such as `shard_2`, are secondary inputs.
    input_names = [short_name(path) for role, path in inputs.items() if "_" not in role]
    main_input = input_names[0] if input_names else ""
    parts = [model, main_input] if model else input_names[:2]
    description = " on ".join(part for part in parts if part)
    if name in (main_input, model):
        title = description  # It already contains the name.
    elif description:
        title = f"{name}: {description}"
    else:
        title = name
    experiment = stage_tags().get("dvc.exp_name")
    return " ".join(part for part in (experiment, title) if part)[:_MAX_TITLE_LENGTH]


def provenance_tags() -> dict[str, str]:
    """Return tags for the embedlab version, Git commit, user and DVC stage of this job."""
    tags = {"embedlab.version": metadata.version("embedlab"), "mlflow.source.name": "embedlab"}
    if commit := current_commit():
        tags["mlflow.source.git.commit"] = commit
    with suppress(KeyError, OSError):  # A container's user may have no name.
        tags["mlflow.user"] = getpass.getuser()
    return tags | stage_tags()
