"""Parse YAML safely, with the same results as DVC.

Both use YAML 1.2, in which `1e-3` is a number and `no` is a string.
"""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode

from embedlab.errors import EmbedlabError
from embedlab.io.limits import MAX_DOCUMENT_LENGTH, MAX_YAML_DEPTH
from embedlab.io.text import NOT_TEXT, encoding_setting, read_whole

# ruamel.yaml raises built-in errors for input such as `!!bool 2`, a list as a key or `%YAML 1.3`.
_PARSE_ERRORS = (
    YAMLError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    AssertionError,
    OverflowError,
)


def read_yaml_text(path: Path) -> str:
    """Return the text of a YAML file. Errors suggest no encoding setting, as none applies."""
    with encoding_setting(None):
        return read_whole(path)


def parse_yaml(text: str, path: Path | None = None) -> Any:
    """Parse a YAML document within the size limits. `path` is used only in error messages."""
    try:
        _check_size(_yaml().parse(text), path)
        with warnings.catch_warnings(action="ignore", category=YAMLWarning):
            return _yaml().load(text)
    except _PARSE_ERRORS as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark and path else None
        problem = getattr(error, "problem", error)
        above = text[: mark.index] if mark else ""
        # A common mistake is to add entries under `section: {}` and leave the braces in place.
        follows_braces = re.search(r"\{\}\s*(#.*\n\s*)*\Z", above[-2000:])
        hint = " Delete the {} above, which stands for no entries." if follows_braces else ""
        raise EmbedlabError(f"this is not valid YAML ({problem}).{hint}", path, line) from None


def parse_value(text: str) -> Any:
    """Parse a value that was typed on the command line.

    A `#` that YAML would treat as a comment is refused, since the user never means one there.
    """
    value = parse_yaml(text)
    scalars = (event for event in _yaml().parse(text) if isinstance(event, events.ScalarEvent))
    end_of_value = max((scalar.end_mark.index for scalar in scalars), default=0)
    if "#" in text[end_of_value:]:
        raise EmbedlabError(
            "YAML would read everything from the # on as a comment. Put the value in quotes of "
            "its own."
        )
    return value


def line_of(text: str, keys: Iterable[Any]) -> int | None:
    """Follow the nested `keys` as far as they exist, and return the line of the last one found."""
    with warnings.catch_warnings(action="ignore", category=YAMLWarning):
        node = _yaml().compose(text)
    line = None
    for key in keys:
        if not isinstance(node, MappingNode):
            break
        matches = [(name, value) for name, value in node.value if name.value == str(key)]
        if not matches:
            break
        key_node, node = matches[0]
        line = key_node.start_mark.line + 1
    return line


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


@dataclass
class _ExpandedSize:
    """The size of a value once its aliases are expanded, as printing or copying it would do."""

    characters: int = 1
    depth: int = 0


def _check_size(stream: Iterable[Any], path: Path | None) -> None:
    """Refuse a document that is too deep or too large, before any of it is constructed.

    A few lines of nested aliases can expand to gigabytes (the "billion laughs" attack), so sizes
    are added up from the parser's event stream.
    """
    anchors: dict[str | None, _ExpandedSize] = {}
    open_collections: list[_ExpandedSize] = []
    document = _ExpandedSize()
    for event in stream:
        line = event.start_mark.line + 1 if path else None
        if isinstance(event, events.CollectionEndEvent):
            open_collections.pop()
        if not isinstance(event, events.NodeEvent):
            continue
        if isinstance(event, events.AliasEvent):
            size = anchors.get(event.anchor, _ExpandedSize())
            if any(size is outer for outer in open_collections):
                raise EmbedlabError(f"*{event.anchor} is used inside itself.", path, line)
        else:
            value = getattr(event, "value", "")
            if NOT_TEXT.search(value):
                message = f"{value!a} contains a character that is not allowed in text."
                raise EmbedlabError(message, path, line)
            size = _ExpandedSize(len(value) or 1)
            anchors[event.anchor] = size
        for levels, outer in enumerate([*reversed(open_collections), document], start=1):
            outer.characters += size.characters
            outer.depth = max(outer.depth, size.depth + levels)
        if document.depth > MAX_YAML_DEPTH:
            message = f"this is nested over the limit of {MAX_YAML_DEPTH} levels."
            raise EmbedlabError(message, path, line)
        if document.characters > MAX_DOCUMENT_LENGTH:
            message = f"aliases take this over the limit of {MAX_DOCUMENT_LENGTH:,} characters."
            raise EmbedlabError(message, path, line)
        if isinstance(event, events.CollectionStartEvent):
            open_collections.append(size)
