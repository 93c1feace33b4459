"""Read and validate `params.yaml`, which holds the inputs and settings of every pipeline stage."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from embedlab.artifacts.manifest import kind_of
from embedlab.errors import EmbedlabError, nearest, suggest
from embedlab.jobs.runtime.inputs import is_mlflow_uri
from embedlab.pipeline import dependencies
from embedlab.pipeline.sections import ENTRY_NAME, SECTIONS, sharing_folder
from embedlab.project.run_settings import PROJECT_KEY, RunSettings, project_settings
from embedlab.project.stage import endangered_files, is_installed_code, running_stage, why_absent
from embedlab.project.yaml_text import line_of, parse_yaml, read_yaml_text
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
    run_settings: RunSettings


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
        project_settings(path)
        if running_stage():
            self._check_paths()  # Report a later stage's wrong path now, not after hours of work.
            self._track_files_in_stage()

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

    def track_files(self) -> bool:
        """Make the stages depend on every file that their entries name. Say if they did not."""
        needs = self._needs()
        if not self._stages_file.exists() or dependencies.is_up_to_date(self._stages_file, needs):
            return False
        dependencies.update(self._stages_file, needs)
        return True

    def warn_of_files_dvc_deletes(self) -> None:
        """Warn about each of the user's files that DVC would delete with a stage's output."""
        for path in endangered_files():
            log.warning("%s: the next `dvc repro` deletes this. Move it out of the output.", path)

    def _track_files_in_stage(self) -> None:
        """Update `dvc.yaml` from within a stage, whose earlier output DVC has deleted by now.

        The stage goes on, unless some entry now reads another's output. DVC has put the stages in
        order without knowing of that, so the output could be missing or about to change.
        """
        if not self._stages_file.exists():
            return
        before = dependencies.listed_paths(self._stages_file)
        if not self.track_files():
            return
        log.warning("%s now lists the files that params.yaml names. Commit it.", self._stages_file)
        new, outputs = dependencies.listed_paths(self._stages_file) - before, self._stage_outputs()
        if any(path.is_relative_to(output) for _, path in new for output in outputs):
            raise EmbedlabError("that changes the order of the stages. Run the DVC command again.")
        if new:
            log.info(
                "DVC has no hash of those files yet, so the next `dvc repro` runs %s once more. "
                "To avoid that in future, run `embedlab check` after editing params.yaml.",
                ", ".join(sorted({stage for stage, _ in new})),
            )

    def _needs(self) -> dependencies.NeedsBySection:
        needs: dict[str, dict[str, dependencies.Needs]] = {section: {} for section in SECTIONS}
        for address, entry in self.entries.items():
            section, _, name = address.partition(".")
            paths = entry.inputs.get("path", [])
            is_list = isinstance(self._content[section][name].get("path"), list)
            is_plain = not is_list and not any(map(is_mlflow_uri, paths))
            files = list(entry.files.values())
            if SECTIONS[section].reads_siblings:
                files += self._siblings(paths[0])
            needs[section][name] = dependencies.Needs(
                _trackable(paths), is_plain, _trackable(files)
            )
        return needs

    def _siblings(self, path: Path) -> list[Path]:
        """Return what is read with `path`. A stage's output may not exist yet, and counts whole."""
        outputs = [output for output in self._stage_outputs() if path.is_relative_to(output)]
        if outputs or not path.is_file():
            return outputs
        from embedlab.vectors.sources import source_files

        return source_files(path)

    def _stage_outputs(self) -> list[Path]:
        return [
            Path(section.folder, entry)
            for name, section in SECTIONS.items()
            for entry in self._content.get(name, {})
        ]

    def _check_paths(self) -> None:
        """Check that each path exists, is another stage's output, or can be pulled by DVC."""
        stage_outputs = self._stage_outputs()
        for address, entry in self.entries.items():
            inputs = [(key, path) for key, paths in entry.inputs.items() for path in paths]
            for key, path in [*inputs, *entry.files.items()]:
                if (
                    path.exists()
                    or is_mlflow_uri(path)
                    or any(map(path.is_relative_to, stage_outputs))
                ):
                    continue
                if reason := why_absent(path):
                    known = map(str, [*stage_outputs, *path.parent.glob("*")])
                    similar = nearest(str(path), known, 1)
                    hint = f" Did you mean {similar[0]!r}?" if similar else ""
                    raise self._error(f"{key}: {reason}{hint}", *address.split("."), key)

    def _check_section(self, section: Any, entries: Any) -> None:
        if section == PROJECT_KEY:
            return
        if section not in SECTIONS:
            # Users' own stages may keep their parameters here, so refuse only likely typos.
            absent = set(SECTIONS) - set(self._content)
            for intended in nearest(str(section), absent, count=1):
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
        of_run = {key: settings.pop(key) for key in RunSettings.model_fields if key in settings}
        if isinstance(settings.get("init_from"), str):
            settings["init_from"] = self._earlier_model(section, name, settings["init_from"])
        try:
            files, run_settings = schema.settings.parse(settings).files(), RunSettings.parse(of_run)
        except EmbedlabError as error:
            key = error.key if isinstance(error, SettingsError) else None
            raise self._error(str(error), section, name, key) from None
        return Entry(inputs, settings, files, run_settings)

    def _earlier_model(self, section: str, name: str, given: str) -> str:
        """Return the folder of the entry that `init_from` names, or else the path as it is."""
        folder = SECTIONS[section].folder
        is_entry = any(given in self._content.get(each, {}) for each in sharing_folder(section))
        path = f"{folder}/{given}" if is_entry else given
        if is_entry and kind_of(Path(given)):
            message = f"`init_from` could be an entry or a folder. Write {path} or ./{given}."
            raise self._error(message, section, name, "init_from")
        if Path(path) == Path(folder, name):
            message = "an entry cannot start from itself, since DVC deletes its earlier output."
            raise self._error(message, section, name, "init_from")
        return path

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


def _trackable(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that DVC can depend on. Those in the project are relative to it."""
    here = Path.cwd()
    local = [path for path in paths if not is_mlflow_uri(path) and not is_installed_code(path)]
    return [path.relative_to(here) if path.is_relative_to(here) else path for path in local]
