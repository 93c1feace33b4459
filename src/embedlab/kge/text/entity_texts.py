"""Choose the text that stands for each entity: its description, its name or its label."""

import re
from urllib.parse import unquote

from embedlab.kge.data.labels import NAMESPACE_MARK, Labels

_IRI_START = re.compile(r"\w+://.*[/#]")
_PREFIX = re.compile(r"\w+:(?=\S+$)")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_WORD = re.compile(r"\b[^\W\d]{3,}\b|[^\W\d\x00-\u024f]")
"""Three letters with no digit beside them, or one letter of another script than Latin."""


def entity_text(labels: Labels, entity: int) -> str | None:
    """Return an entity's name and description as one text, or None if it has neither.

    A readable label serves as the name. The name comes first because many descriptions, such as
    "capital of France", do not repeat it.
    """
    name = labels.names[entity] or readable(labels.entities[entity])
    description = labels.descriptions[entity]
    if name and description and not description.casefold().startswith(name.casefold()):
        return f"{name}, {description}"
    return description or name


def readable(label: str) -> str | None:
    """Return a label as words, such as `New York` for `dbr:New_York`, or None if it is an id."""
    label = label.rpartition(NAMESPACE_MARK)[2]
    if start := _IRI_START.match(label) or _PREFIX.match(label):
        label = unquote(label[start.end() :])
    words = " ".join(_CAMEL_CASE.sub(" ", label).replace("_", " ").split())
    return words if _WORD.search(words) else None
