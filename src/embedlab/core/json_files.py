"""JSON files, checked against the types that their readers expect."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from embedlab.core.errors import EmbedlabError


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, shape: Any = Any) -> Any:
    """The file's content, which must be of the type `shape`, such as `list[str]`."""
    try:
        return TypeAdapter(shape).validate_python(parse_json(path.read_bytes(), path), strict=True)
    except ValidationError as error:
        raise EmbedlabError(f"this is damaged ({error.errors()[0]['msg']}).", path) from None


def parse_json(text: str | bytes, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None)
        raise EmbedlabError(f"this is not valid JSON ({error}).", path, line) from None
