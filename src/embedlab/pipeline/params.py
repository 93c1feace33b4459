"""Read and validate `params.yaml`, which holds the inputs and settings of every pipeline stage."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError, nearest, suggest
from embedlab.jobs.runtime.inputs import is_run_uri
from embedlab.pipeline import path_lists
from embedlab.pipeline.sections import ENTRY_NAME, SECTIONS, sharing_folder
from embedlab.pipeline.yaml_text import line_of, parse_yaml, read_yaml_text
from embedlab.project.stage import endangered_files, running_stage, why_absent
from embedlab.settings import SettingsError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One named entry of a section, which configures one stage, such as `kge.rotate`."""

    inputs: dict[str, list[Path]]
    """The paths of each input. A reference to another entry is resolved to that entry's output."""
    settings: dict[str, Any]
    """The settings as they were written, without defaults."""
    files: dict[str, Path]
    """The paths of any other files that the settings name."""


class Params:
    """A validated `params.yaml`. `entries` maps each address `SECTION.NAME` to its entry."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        self._path = path
        self._stages_file = path.with_name("dvc.yaml")
        self._text = read_yaml_text(path)
        self._content = parse_yaml(self._text, path)
        if not isinstance(self._content, Mapping):
            raise self._error("expected a mapping of sections, such as `graphs:` and `kge:`.")
        for section, entries in self._content.items():
            self._check_section(section, entries)
        self.entries = {
            f"{section}.{name}": self._parse_entry(section, name, values)
            for section in SECTIONS
            for name, values in self._content.get(section, {}).items()
        }
        # Report a later stage's wrong path now, and not after hours of training.
        if running_stage():
            self._check_paths()
            if self._stages_are_outdated():
                message = "this does not track the paths in params.yaml. Run: embedlab check"
                raise EmbedlabError(message, self._stages_file)

    def entry(self, address: str) -> Entry:
        """Return the entry at `SECTION.NAME`, or raise an error that suggests similar names."""
        if address not in self.entries:
            raise self._error(f"there is no entry {address!r}.{suggest(address, self.entries)}")
        return self.entries[address]

    def check_project(self) -> None:
        """Check that every input is available, and that every section in `dvc.yaml` exists."""
        text = read_yaml_text(self._stages_file) if self._stages_file.exists() else ""
        used = [section for section in SECTIONS if "${" + section + "}" in text]
        missing = [section for section in used if section not in self._content]
        if missing:
            lines = "".join(f"\n{section}: {{}}" for section in missing)
            raise self._error(f"dvc.yaml needs every section, even if it is empty. Add:{lines}")
        self._check_paths()

    def track_path_lists(self) -> None:
        """Update `dvc.yaml`, if it needs that for DVC to track every path of a list."""
        if self._stages_are_outdated():
            path_lists.update(self._stages_file, self._written_paths())
            log.info("Updated %s, so that DVC tracks every path. Commit it.", self._stages_file)

    def warn_of_files_dvc_deletes(self) -> None:
        """Warn about each of the user's files that DVC would delete with a stage's output."""
        for path in endangered_files():
            log.warning("%s: the next `dvc repro` deletes this. Move it out of the output.", path)

    def _stages_are_outdated(self) -> bool:
        if not self._stages_file.exists():
            return False
        return not path_lists.is_up_to_date(self._stages_file, self._written_paths())

    def _written_paths(self) -> path_lists.PathsBySection:
        """Return each entry's `path` as it is written, for the sections that allow a list."""
        return {
            name: {entry: values["path"] for entry, values in self._content.get(name, {}).items()}
            for name, section in SECTIONS.items()
            if section.several_paths
        }

    def _check_paths(self) -> None:
        """Check that each path exists, is another stage's output, or can be pulled by DVC."""
        stage_outputs = [
            Path(section.folder, entry)
            for name, section in SECTIONS.items()
            for entry in self._content.get(name, {})
        ]
        for address, entry in self.entries.items():
            inputs = [(key, path) for key, paths in entry.inputs.items() for path in paths]
            for key, path in [*inputs, *entry.files.items()]:
                if (
                    path.exists()
                    or is_run_uri(path)
                    or any(map(path.is_relative_to, stage_outputs))
                ):
                    continue
                if reason := why_absent(path):
                    known = map(str, [*stage_outputs, *path.parent.glob("*")])
                    similar = nearest(str(path), known, 1)
                    hint = f" Did you mean {similar[0]!r}?" if similar else ""
                    raise self._error(f"{key}: {reason}{hint}", *address.split("."), key)

    def _check_section(self, section: Any, entries: Any) -> None:
        if section not in SECTIONS:
            # Users' own stages may keep their parameters here, so refuse only likely typos.
            for intended in nearest(str(section), set(SECTIONS) - set(self._content), count=1):
                raise self._error(f"unknown section. Did you mean {intended!r}?", section)
        elif not isinstance(entries, Mapping):
            message = f"expected named entries. Write `{section}: {{}}` for none."
            raise self._error(message, section)

    def _parse_entry(self, section: str, name: Any, values: Any) -> Entry:
        if not isinstance(name, str) or not ENTRY_NAME.fullmatch(name):
            message = f"the name {name!r} must be a letter, then letters, digits, `_` or `-`."
            raise self._error(message, section, name)
        if not isinstance(values, Mapping):
            raise self._error(f"expected settings. Write `{name}: {{}}` for none.", section, name)
        schema = SECTIONS[section]
        if schema.names and name not in schema.names:
            raise self._error(f"unknown name.{suggest(name, schema.names)}", section, name)
        for other in sharing_folder(section):
            if other != section and name in self._content.get(other, {}):
                message = f"`{other}` has this name too, and both would write the same folder."
                raise self._error(message, section, name)
        inputs = {key: self._input_paths(section, name, key) for key in schema.inputs}
        settings = {key: value for key, value in values.items() if key not in inputs}
        try:
            files = schema.settings.parse(settings).files()
        except EmbedlabError as error:
            key = error.key if isinstance(error, SettingsError) else None
            raise self._error(str(error), section, name, key) from None
        return Entry(inputs, settings, files)

    def _input_paths(self, section: str, name: str, key: str) -> list[Path]:
        """Return the paths of an entry's input, resolving a reference to another entry."""
        value = self._content[section][name].get(key)
        target = SECTIONS[section].inputs[key]
        values = value if isinstance(value, list) and SECTIONS[section].takes_list(key) else [value]
        if not values or not all(isinstance(each, str) for each in values):
            what = SECTIONS[section].describe_input(key)
            problem = f"must be {what}" if value else f"is required: {what}"
            raise self._error(f"`{key}` {problem}.", section, name, key)
        if target is None:
            return [Path(each) for each in values]
        known = [entry for each in sharing_folder(target) for entry in self._content.get(each, {})]
        if value not in known:
            message = f"`{target}` has no entry {value!r}.{suggest(value, [*map(str, known)])}"
            raise self._error(message, section, name, key)
        return [Path(SECTIONS[target].folder, value)]

    def _error(self, message: str, *keys: Any) -> EmbedlabError:
        """Return an error that points to the line of the deepest of the nested `keys` found."""
        entry = ".".join(map(str, keys[:2]))
        message = f"{entry}: {message}" if entry else message
        return EmbedlabError(message, self._path, line_of(self._text, keys))
