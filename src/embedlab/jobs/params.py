"""Reading and checking `params.yaml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from embedlab.core.errors import EmbedlabError, nearest, suggest
from embedlab.core.settings import SettingsError
from embedlab.core.text import read_lines
from embedlab.jobs.sections import SECTIONS

# Names reach the shell. DVC also fails on `lr0.5`, and silently skips `2024`.
_ENTRY_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


@dataclass(frozen=True)
class Entry:
    inputs: dict[str, Path]
    settings: dict[str, Any]


def parse_yaml(text: str, path: Path | None = None) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number and `no` is text."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark and path else None
        problem = getattr(error, "problem", error)
        raise EmbedlabError(f"this is not valid YAML ({problem}).", path, line) from None


class Params:
    """The whole file, checked. `entries` maps each `SECTION.NAME` to its entry."""

    def __init__(self, path: Path = Path("params.yaml")) -> None:
        self._path = path
        self._text = "".join(read_lines(path))
        self._content = parse_yaml(self._text, path)
        if not isinstance(self._content, Mapping):
            raise self._fault("expected a mapping of sections, such as `graphs:` and `kge:`.")
        for section, entries in self._content.items():
            self._check_section(section, entries)
        self.entries = {
            f"{section}.{name}": self._entry(section, name, values)
            for section in SECTIONS
            for name, values in self._content.get(section, {}).items()
        }

    def entry(self, address: str) -> Entry:
        if address not in self.entries:
            raise self._fault(f"there is no entry {address!r}.{suggest(address, self.entries)}")
        return self.entries[address]

    def _check_section(self, section: Any, entries: Any) -> None:
        if section not in SECTIONS:
            # Users' own stages may keep their parameters here, so only near misses are faults.
            for meant in nearest(str(section), set(SECTIONS) - set(self._content), count=1):
                raise self._fault(f"unknown section. Did you mean {meant!r}?", section)
        elif not isinstance(entries, Mapping):
            message = f"expected named entries. Write `{section}: {{}}` for none."
            raise self._fault(message, section)

    def _entry(self, section: str, name: Any, values: Any) -> Entry:
        if not isinstance(name, str) or not _ENTRY_NAME.fullmatch(name):
            message = f"the name {name!r} must be a letter, then letters, digits, `_` or `-`."
            raise self._fault(message, section, name)
        if not isinstance(values, Mapping):
            raise self._fault(f"expected settings. Write `{name}: {{}}` for none.", section, name)
        schema = SECTIONS[section]
        inputs = {key: self._input(section, name, key) for key in schema.inputs}
        settings = {key: value for key, value in values.items() if key not in inputs}
        try:
            schema.settings.parse(settings)
        except SettingsError as error:
            raise self._fault(str(error), section, name, error.key) from None
        return Entry(inputs, settings)

    def _input(self, section: str, name: str, key: str) -> Path:
        value = self._content[section][name].get(key)
        target = SECTIONS[section].inputs[key]
        if not isinstance(value, str):
            what = f"the name of an entry of `{target}`" if target else "a file or folder"
            raise self._fault(f"`{key}` is required: {what}.", section, name, key)
        if target is None:
            return Path(value)
        if value not in (known := self._content.get(target, {})):
            message = f"`{target}` has no entry {value!r}.{suggest(value, [*map(str, known)])}"
            raise self._fault(message, section, name, key)
        return Path(SECTIONS[target].folder, value)

    def _fault(self, message: str, *keys: Any) -> EmbedlabError:
        """An error at the line of the last of the nested `keys` that the file has."""
        node, line = YAML().load(self._text), None
        for key in keys:
            if not isinstance(node, CommentedMap) or key not in (node.lc.data or {}):
                break
            node, line = node[key], node.lc.key(key)[0] + 1
        entry = ".".join(map(str, keys[:2]))
        return EmbedlabError(f"{entry}: {message}" if entry else message, self._path, line)
