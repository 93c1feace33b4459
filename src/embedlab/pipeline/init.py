"""Create a project, either in a new folder or among the files of an existing one."""

import contextlib
import logging
from pathlib import Path

from embedlab.errors import EmbedlabError
from embedlab.pipeline.params import Params
from embedlab.pipeline.schema import SCHEMA_FILE, schema_text
from embedlab.pipeline.sections import SECTIONS
from embedlab.project.samples import install_advice
from embedlab.project.template import lines_to_ignore, pipeline_files, start_git, template

log = logging.getLogger(__name__)

_PROJECT_EXAMPLE = """\
# On a shared MLflow server, this keeps the project's runs apart from others'.
# embedlab: {experiment: drugs}
"""


def init(folder: Path, *, empty: bool = False) -> dict[str, str]:
    """Write the project files that `folder` lacks, and never overwrite an existing one.

    With `empty`, `params.yaml` has commented examples instead of the sample pipeline. The result
    maps each file's name to `created`, `extended` or `kept`.
    """
    if folder.exists() and not folder.is_dir():
        raise EmbedlabError("this is not a folder.", folder)
    stages = folder / "dvc.yaml"
    if stages.exists() and b"embedlab " not in stages.read_bytes():
        raise EmbedlabError(
            "this is another pipeline, so nothing was written. Give embedlab a folder of its own "
            "in the same repository: embedlab init embeddings",
            stages,
        )
    params = _empty_params() if empty else template("params.yaml")
    files = {"params.yaml": params, SCHEMA_FILE: schema_text(), **pipeline_files()}
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = {".git": "created"} if start_git(folder) else {}
    with contextlib.chdir(folder):
        outcomes |= {name: _create(Path(name), text) for name, text in files.items()}
        outcomes[".gitignore"] = extend(Path(".gitignore"), lines_to_ignore(".gitignore"))
        if outcomes["params.yaml"] == "kept":
            try:
                kept = Params()
                if outcomes["dvc.yaml"] == "created":
                    kept.track_files()
                kept.check_project()
            except EmbedlabError as error:
                log.warning("%s", error)
        elif not empty:
            advice = install_advice()
            if advice:
                log.warning("The sample data is not installed. %s", advice)
    return outcomes


def _empty_params() -> str:
    """Return a `params.yaml` in which each section is empty and has a commented example."""
    heading = template("params.yaml").partition("\n\n")[0]
    sections = (
        f"# {section.description}\n{name}: {{}}\n#  {section.example}\n"
        for name, section in SECTIONS.items()
    )
    advice = "# To fill a section, delete its {} and write entries like the example under it.\n"
    return "\n".join([f"{heading}\n{advice}", _PROJECT_EXAMPLE, *sections])


def _create(path: Path, text: str) -> str:
    """Write a file unless it exists, and return `created` or `kept`."""
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return "kept"
    return "created"


def extend(path: Path, text: str) -> str:
    """Append to a file, creating it if needed, and return which of the two happened."""
    if not text or not path.exists():
        return _create(path, text)
    with path.open("a", encoding="utf-8", newline="\n") as file:
        file.write(text)
    return "extended"
