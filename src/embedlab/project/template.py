"""The files that `embedlab init` gives a new project. They come from embedlab's own repository."""

import subprocess
from importlib import metadata
from pathlib import Path

from embedlab.errors import EmbedlabError
from embedlab.project import git

VERSION_FILE = "embedlab.version"
"""DVC cannot see installed code, so a project's stages depend on this file instead."""
CODE_DEPENDENCIES = ("src/embedlab", VERSION_FILE)
"""What stands for embedlab's code in a stage: in its own checkout, and in any other project."""

_PACKAGE = Path(__file__).parents[1]


def template(name: str) -> str:
    """Return the text of a template file, such as `dvc.yaml`.

    A wheel has copies in `_template`. An editable install uses the originals in the checkout.
    """
    packaged = _PACKAGE / "_template"
    folder = packaged if packaged.is_dir() else _PACKAGE.parents[1]
    return (folder / name).read_text("utf-8")


def pipeline_files() -> dict[str, str]:
    """Return the text of each file that defines the pipeline, by its path in the project."""
    return {
        "dvc.yaml": template("dvc.yaml").replace(*CODE_DEPENDENCIES),
        VERSION_FILE: metadata.version("embedlab") + "\n",
        **{name: template(name) for name in (".dvc/config", ".dvc/.gitignore", ".dvcignore")},
    }


def start_git(folder: Path) -> bool:
    """Run `git init` in `folder` if it needs a repository, and return whether it did.

    It needs one unless it is already in a repository that does not ignore it.
    """
    try:
        # This exits with 0 if the file is ignored, 1 if not, and 128 outside a repository.
        check = subprocess.run(["git", "check-ignore", "dvc.yaml"], cwd=folder, capture_output=True)
    except FileNotFoundError:
        raise EmbedlabError("a project needs Git. Install it, and try again.") from None
    if check.returncode == 1 or (folder / ".git").exists():
        return False
    init = subprocess.run(["git", "init"], cwd=folder, capture_output=True, text=True)
    if init.returncode:
        raise EmbedlabError(f"Git cannot make a repository here: {init.stderr.strip()}", folder)
    return True


def lines_to_ignore(name: str) -> str:
    """Return the text to append to the working folder's `.gitignore` or `.dvcignore`.

    It has the template's lines that are missing, except for folders that Git already tracks.
    """
    file = Path(name)
    old = file.read_text("utf-8", "replace") if file.exists() else ""
    blocks = []
    for block in template(name).split("\n\n"):
        lines = [
            line
            for line in block.splitlines()
            if line not in old.splitlines() and not git.tracks(Path(line.strip("/")))
        ]
        if any(not line.startswith("#") for line in lines):
            blocks.append("\n".join(lines) + "\n")
    text = "\n".join(blocks)
    return "\n" + text if old and text else text
