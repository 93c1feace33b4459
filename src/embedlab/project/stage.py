"""Checks and advice for a job that runs as a DVC stage.

They catch what DVC cannot see: undeclared dependencies, untracked inputs, and files that a rerun
would delete.
"""

import contextlib
import json
import logging
import os
import shlex
import sys
from collections.abc import Iterable
from importlib import metadata
from itertools import filterfalse
from pathlib import Path

from embedlab.artifacts.ownership import additions, written_names
from embedlab.errors import EmbedlabError
from embedlab.project import git
from embedlab.project.lock import locked_stages
from embedlab.project.root import is_inside, project_root
from embedlab.project.template import VERSION_FILE

log = logging.getLogger(__name__)


def running_stage() -> str | None:
    """Return the name of the running stage, such as `kge@complex`, or None outside DVC."""
    # DVC puts the path of dvc.yaml in front, if it was started in another folder.
    return os.environ.get("DVC_STAGE", "").rpartition(".yaml:")[2] or None


def check_stage(inputs: Iterable[Path]) -> None:
    """Reject inputs that the running stage does not depend on, and warn of untracked ones."""
    name = running_stage()
    if not name:
        return
    from dvc.repo import Repo

    with Repo() as repo:
        stages = repo.index.stages
        stage = next((stage for stage in stages if stage.addressing == name), None)
        if stage is None:  # It is in another dvc.yaml, and DVC was started in another folder.
            return
        dependencies = [Path(dependency.fs_path).resolve() for dependency in stage.deps]
        outputs = [Path(out.fs_path).resolve() for stage in stages for out in stage.outs]
        group = name.partition("@")[0]
    if Path(VERSION_FILE).resolve() in dependencies:
        _check_version(Path(VERSION_FILE))
    for path in filterfalse(is_installed_code, inputs):
        shown = os.path.relpath(path)
        if not _is_inside_any(path, dependencies):
            raise EmbedlabError(
                f"the stage reads {shown} but does not depend on it, so DVC would miss a change. "
                f"Add this line to `deps` of the stage `{group}`:\n"
                f"        - {json.dumps(shown, ensure_ascii=False)}",
                Path("dvc.yaml"),
            )
        if not _is_inside_any(path, outputs) and not git.tracks(path):
            log.warning(
                "Neither Git nor DVC tracks %s, so this result cannot be rebuilt elsewhere. "
                "Run: dvc add %s",
                shown,
                shlex.quote(shown),
            )


def is_installed_code(path: Path) -> bool:
    """Return whether `path` is a module outside the project, whose path differs by machine."""
    is_in_project = path.is_relative_to(Path.cwd()) and not path.is_relative_to(sys.prefix)
    return path.suffix == ".py" and path.is_absolute() and not is_in_project


def _check_version(pin: Path) -> None:
    """Raise an error unless the installed embedlab has the version in the file `pin`."""
    pinned, installed = pin.read_text("utf-8-sig", "replace").strip(), metadata.version("embedlab")
    if pinned != installed:
        raise EmbedlabError(
            f"this project is for embedlab {pinned}, but {installed} is installed. Install that "
            "version, or run `embedlab upgrade`, and DVC will rerun every stage.",
            pin,
        )


def recovery_advice() -> str | None:
    """Return how to restore the outputs that DVC removed before this stage failed, if any."""
    name = running_stage()
    # An experiment under `--temp` or `--queue` works in a copy, so the project has lost nothing.
    if not name or Path.cwd().is_relative_to(project_root() / ".dvc"):
        return None
    removed = []
    with contextlib.suppress(EmbedlabError, OSError):
        for stage in locked_stages(Path.cwd()):
            if stage.name == name:
                removed += [output for output in stage.outputs if not Path(output).exists()]
    if not removed:
        return None
    return (
        f"DVC removed the earlier {', '.join(removed)} before it ran this stage. To get "
        f"that back from its cache, run: dvc checkout {shlex.quote(os.environ['DVC_STAGE'])}"
    )


def endangered_files() -> list[Path]:
    """Return the files that a user added to stages' outputs. DVC deletes them on a rerun."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    with contextlib.suppress(DvcException, OSError), Repo() as repo:
        stages = [stage for stage in repo.index.stages if stage.cmd]
        folders = [Path(out.fs_path) for stage in stages for out in stage.outs if not out.persist]
        added = []
        for folder in folders:
            if written_names(folder):
                added += additions(folder)
        return [Path(os.path.relpath(path)) for path in added if not path.name.startswith(".")]
    return []


def why_absent(path: Path) -> str | None:
    """Return a message about an input that is missing, or None if DVC can make or fetch it."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    with contextlib.suppress(DvcException), Repo() as repo:
        if _is_inside_any(path, [Path(out.fs_path).resolve() for out in repo.index.outs]):
            return None
    if "DVC_EXP_NAME" in os.environ and (project_root() / path).exists():
        return (
            f"this experiment runs in a copy that has only what Git or DVC tracks, so {path} is "
            f"missing. Run: dvc add {shlex.quote(str(path))}, and `git add` what that prints."
        )
    return f"there is no file or folder {str(path)!r}, and no stage makes it."


def _is_inside_any(path: Path, folders: list[Path]) -> bool:
    return any(is_inside(path, folder) for folder in folders)


def stage_tags() -> dict[str, str]:
    """Return the run tags that name this job's DVC stage and experiment, if it has any."""
    variables = {
        "dvc.stage": "DVC_STAGE",
        "dvc.exp_name": "DVC_EXP_NAME",
        "dvc.exp_baseline_rev": "DVC_EXP_BASELINE_REV",
    }
    return {tag: os.environ[name] for tag, name in variables.items() if name in os.environ}
