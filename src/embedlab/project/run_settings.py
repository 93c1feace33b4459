"""What users say about their runs, for one job or for a whole project. It changes no result."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from embedlab.errors import EmbedlabError
from embedlab.settings import Settings, SettingsError, setting

PROJECT_KEY = "embedlab"
"""The top-level key of `params.yaml` that holds the `ProjectSettings`."""
_RESERVED = ("embedlab.", "mlflow.", "dvc.", "input.", "output.", "scored.", "paired.")


def _check_tag_names(tags: dict[str, str]) -> dict[str, str]:
    for name in tags:
        if not re.fullmatch(r"\w[\w .-]{0,249}", name):
            raise ValueError(f"the name {name!r} may have only letters, digits, spaces and `_.-`")
        if name.startswith(_RESERVED):
            raise ValueError(f"names that start with {name.partition('.')[0]!r} are reserved")
    return tags


_TagValue = Annotated[str, Field(coerce_numbers_to_str=True, max_length=5000)]
_Tags = Annotated[dict[str, _TagValue], AfterValidator(_check_tag_names)]


class RunSettings(Settings):
    """The keys that every entry of `params.yaml` may have, besides its job's settings."""

    run_tags: _Tags = setting({}, "Tags for the job's MLflow run, such as {team: search}.")
    run_description: str = setting(
        "", "A description of the job's MLflow run, in Markdown.", max_length=3000
    )


class ProjectSettings(Settings):
    """The settings of all a project's runs. No stage depends on them, so none is rerun for them."""

    experiment: str | None = setting(
        None,
        "The MLflow experiment for all the project's runs. By default, each command has its own.",
        pattern=r"^\S(.{0,198}\S)?$",
    )
    run_tags: _Tags = setting({}, "Tags for every run of the project.")


def project_settings(params_file: Path) -> ProjectSettings:
    """Read the project's settings from its `params.yaml`, which need not exist or have any."""
    # Outside a project, a file of this name may be another program's, and need not be valid.
    key = rf"\b{PROJECT_KEY}[\"']?\s*:".encode()
    if not params_file.is_file() or not re.search(key, params_file.read_bytes()):
        return ProjectSettings()
    from embedlab.project.yaml_text import line_of, parse_yaml, read_yaml_text

    text = read_yaml_text(params_file)
    content = parse_yaml(text, params_file)
    values = (content.get(PROJECT_KEY) if isinstance(content, dict) else None) or {}
    try:
        if not isinstance(values, dict):
            raise SettingsError("expected settings, such as `experiment: NAME`.")
        return ProjectSettings.parse(values)
    except SettingsError as error:
        line = line_of(text, [PROJECT_KEY, error.key])
        raise EmbedlabError(f"{PROJECT_KEY}: {error}", params_file, line) from None
