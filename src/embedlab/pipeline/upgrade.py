"""Bring a project up to the installed release, and keep the user's own edits."""

import contextlib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.version import InvalidVersion, Version

from embedlab.errors import EmbedlabError
from embedlab.pipeline.init import extend
from embedlab.pipeline.params import Params
from embedlab.pipeline.schema import SCHEMA_FILE, schema_text
from embedlab.pipeline.sections import SECTIONS
from embedlab.pipeline.stages_file import editing, round_trip_yaml
from embedlab.project.root import project_root, state_folder
from embedlab.project.template import VERSION_FILE, lines_to_ignore, pipeline_files
from embedlab.project.yaml_text import parse_yaml, read_yaml_text
from embedlab.tracking.store.addresses import DATABASE
from embedlab.tracking.store.client import Store


def upgrade() -> Iterator[str]:
    """Upgrade the project around the working folder, and yield a line for each change.

    The version is written last, so a project is never marked as upgraded before it is.
    """
    with contextlib.chdir(project_root()):
        pin, installed = Path(VERSION_FILE), metadata.version("embedlab")
        if not pin.exists():
            message = f"this has no {VERSION_FILE}, so `embedlab init` did not make it a project."
            raise EmbedlabError(message, Path.cwd())
        pinned = pin.read_text("utf-8-sig", "replace").strip()
        with contextlib.suppress(InvalidVersion):
            if Version(pinned) > Version(installed):
                message = f"the project is for {pinned}, and the older {installed} is installed."
                raise EmbedlabError(message, pin)
        Params()  # A mistake in params.yaml stops the upgrade before anything is changed.
        if sections := _add_sections(Path("params.yaml")):
            yield f"params.yaml: added the sections {', '.join(sections)}"
        if stages := _add_stages(Path("dvc.yaml")):
            yield f"dvc.yaml: added the stages {', '.join(stages)}"
        if Params().track_files():
            yield "dvc.yaml: listed the files that params.yaml names"
        for name in (".gitignore", ".dvcignore"):
            if extend(Path(name), lines_to_ignore(name)) != "kept":
                yield f"{name}: added the new lines"
        schema = Path(SCHEMA_FILE)
        if not schema.exists() or schema.read_bytes() != schema_text().encode():
            schema.write_bytes(schema_text().encode())
            yield f"{SCHEMA_FILE}: rewritten"
        if Path(DATABASE).exists():
            Store(Path.cwd(), state_folder(), None)  # This migrates an older store.
        if pinned != installed:
            pin.write_bytes(f"{installed}\n".encode())
            yield f"{VERSION_FILE}: {pinned} is now {installed}, so `dvc repro` reruns every stage"


def _add_sections(params: Path) -> list[str]:
    """Add each missing section as an empty one, and return their names."""
    text = read_yaml_text(params)
    missing = [name for name in SECTIONS if name not in parse_yaml(text, params)]
    if missing:
        with editing(params) as content:
            for name in missing:
                content[name] = {}
                content.yaml_set_comment_before_after_key(name, f"\n{SECTIONS[name].description}")
    return missing


def _add_stages(stages_file: Path) -> list[str]:
    """Add each stage that the file lacks, and return their names."""
    template = pipeline_files()["dvc.yaml"]
    if not stages_file.exists():
        stages_file.write_bytes(template.encode())
        return list(SECTIONS)
    pipeline = parse_yaml(read_yaml_text(stages_file), stages_file)
    stages = pipeline.get("stages") if isinstance(pipeline, dict) else None
    if not isinstance(stages, dict):
        raise EmbedlabError("this has no stages. Delete it to get embedlab's own.", stages_file)
    missing = [name for name in SECTIONS if name not in stages]
    if missing:
        new = round_trip_yaml().load(template)["stages"]
        with editing(stages_file) as content:
            for name in missing:
                content["stages"][name] = new[name]
    return missing
