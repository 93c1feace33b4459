"""Edit a project's `dvc.yaml` in place, and keep the user's comments and layout."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from embedlab.artifacts.atomic import atomic_file
from embedlab.project.yaml_text import parse_yaml, read_yaml_text


def round_trip_yaml() -> YAML:
    """Return a parser that keeps comments, and writes with the indents of embedlab's template."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 10_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


@contextmanager
def editing(path: Path) -> Iterator[Any]:
    """Yield the content of a YAML file, and write it back when the block ends."""
    yaml, text = round_trip_yaml(), read_yaml_text(path)
    parse_yaml(text, path)  # This explains a syntax error, and applies the limits on size.
    content, edited = yaml.load(text), io.StringIO()
    yield content
    yaml.dump(content, edited)
    with atomic_file(path) as partial:
        partial.write_bytes(edited.getvalue().encode())
