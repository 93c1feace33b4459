"""Make each DVC stage depend on every file that its entry of `params.yaml` names.

The entries of a section share one template for `deps`, in which DVC can neither expand a list nor
skip a key that an entry lacks. So if an entry has a list of paths, or a setting that names a file,
`dvc.yaml` lists the paths of all that section's entries under `vars`. DVC merges those into the
entries, and the stage depends on them by position:

    vars:
      - kge:
          first: {paths_from_embedlab_check: [embedlab.version]}
          second: {paths_from_embedlab_check: [models/kge/first]}
    stages:
      kge:
        foreach: ${kge}
        do:
          deps:
            - embedlab.version
            - ${item.paths_from_embedlab_check[0]}

A shorter list is padded with embedlab's code, on which the stage depends anyway. The stage still
loops over `params.yaml`, so an entry that `vars` lacks is never skipped. It is an error in DVC,
whose message quotes the key, and so names the command to run.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap

from embedlab.pipeline.sections import SECTIONS
from embedlab.pipeline.stages_file import editing
from embedlab.project.template import CODE_DEPENDENCIES
from embedlab.project.yaml_text import parse_yaml, read_yaml_text

_KEY = "paths_from_embedlab_check"
_PATH = "${item.path}"
_LISTED = re.compile(rf"\$\{{item\.{_KEY}\[\d+\]\}}")
_COMMENT = "embedlab copies these paths from params.yaml. Do not edit them."


@dataclass(frozen=True)
class Needs:
    """The local files and folders that one entry reads, other than through an entry's name."""

    paths: list[Path]
    """What its `path` names, if its section has that key."""
    is_plain: bool
    """Whether DVC can take `path` as it is written: it is neither a list nor a URI."""
    files: list[Path]
    """What its settings name."""


NeedsBySection = Mapping[str, Mapping[str, Needs]]


def is_up_to_date(stages_file: Path, needs: NeedsBySection) -> bool:
    """Return whether the stages in `stages_file` depend on exactly these paths."""
    pipeline = parse_yaml(read_yaml_text(stages_file), stages_file)
    return not _track(pipeline, needs)


def update(stages_file: Path, needs: NeedsBySection) -> None:
    """Make the stages depend on these paths. The rest of the file, with its comments, is kept."""
    with editing(stages_file) as pipeline:
        _track(pipeline, needs)


def listed_paths(stages_file: Path) -> set[tuple[str, Path]]:
    """Return each path that `stages_file` lists, with the name of its stage, such as `kge@big`."""
    pipeline = parse_yaml(read_yaml_text(stages_file), stages_file)
    return {
        (f"{section}@{name}", Path(path))
        for item in filter(_holds_listed_paths, _variables(pipeline))
        for section, entries in item.items()
        for name, entry in entries.items()
        for path in entry[_KEY]
        if path not in CODE_DEPENDENCIES
    }


def _track(pipeline: Any, needs: NeedsBySection) -> bool:
    """Edit the content of a `dvc.yaml` in place, and return whether anything changed."""
    changed = False
    tracked = {}
    for section, entries in needs.items():
        dependencies = _dependencies(pipeline, section)
        code = next((each for each in dependencies if each in CODE_DEPENDENCIES), None)
        if code is None:  # The user has written this stage in another way.
            continue
        present = [each for each in dependencies if each == _PATH or _LISTED.fullmatch(str(each))]
        written = [Path(str(each)) for each in dependencies if each not in present]
        lists_paths = not all(entry.is_plain for entry in entries.values())
        listed = {name: _listed(entry, lists_paths, written) for name, entry in entries.items()}
        length = max(map(len, listed.values()), default=0)
        wanted = [f"${{item.{_KEY}[{index}]}}" for index in range(length)]
        if "path" in SECTIONS[section].inputs and not lists_paths:
            wanted.insert(0, _PATH)
        if length:
            tracked[section] = {
                name: _padded(paths, length, code) for name, paths in listed.items()
            }
        if present != wanted:
            position = dependencies.index(present[0] if present else code)
            for dependency in present:
                dependencies.remove(dependency)
            for dependency in reversed(wanted):
                dependencies.insert(position, dependency)
            changed = True
    return _set_variables(pipeline, tracked) or changed


def _listed(entry: Needs, lists_paths: bool, written: list[Path]) -> list[str]:
    """Return the paths to list for an entry, without the files that the stage has already."""
    covered = [*written, *entry.paths]
    files = [file for file in entry.files if not any(map(file.is_relative_to, covered))]
    return [
        path.as_posix() for path in dict.fromkeys([*entry.paths, *files] if lists_paths else files)
    ]


def _dependencies(pipeline: Any, section: str) -> list[Any]:
    """Return the `deps` of the stage that loops over a section, or no items if there is none."""
    try:
        stage = pipeline["stages"][section]
        dependencies = stage["do"]["deps"] if stage["foreach"] == f"${{{section}}}" else []
    except (LookupError, TypeError):
        return []
    return dependencies if isinstance(dependencies, list) else []


def _padded(paths: list[str], length: int, padding: str) -> CommentedMap:
    entry = CommentedMap({_KEY: paths + [padding] * (length - len(paths))})
    entry.fa.set_flow_style()
    return entry


def _set_variables(pipeline: Any, tracked: dict[str, Any]) -> bool:
    """Replace embedlab's item of `vars` with `tracked`, and return whether that is a change."""
    variables = _variables(pipeline)
    present = [item for item in variables if _holds_listed_paths(item)]
    if present == ([tracked] if tracked else []):
        return False
    for item in present:
        variables.remove(item)
    if tracked:
        item = CommentedMap(tracked)
        item.yaml_add_eol_comment(_COMMENT, next(iter(tracked)))
        variables.append(item)
    if variables:
        pipeline["vars"] = variables
    else:
        del pipeline["vars"]
    return True


def _variables(pipeline: Any) -> list[Any]:
    variables = pipeline.get("vars") if isinstance(pipeline, dict) else None
    return variables if isinstance(variables, list) else []


def _holds_listed_paths(item: Any) -> bool:
    """Return whether an item of `vars` has embedlab's lists and nothing else."""
    try:
        keys = {key for section in item.values() for entry in section.values() for key in entry}
    except (AttributeError, TypeError):
        return False
    return keys == {_KEY}
