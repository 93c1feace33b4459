"""The files that name the rows of a matrix."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from embedlab.core.errors import EmbedlabError, located
from embedlab.core.manifest import parse_json
from embedlab.core.text import read_lines
from embedlab.vectors.checkpoints.pickles import member
from embedlab.vectors.labels import checked_labels

log = logging.getLogger(__name__)

Vocabulary = dict[int, str]
"""The label of each row that has one."""

MAX_JSON_CHARACTERS = 2**28


def find_vocabulary(folder: Path) -> Path | None:
    """That of a Hugging Face model."""
    paths = (folder / name for name in ("tokenizer.json", "vocab.json", "vocab.txt"))
    return next(filter(Path.is_file, paths), None)


def added_tokens_file(path: Path) -> Path | None:
    added = path.with_name("added_tokens.json")
    return added if path.name in ("vocab.json", "vocab.txt") and added.is_file() else None


def read_vocabulary(path: Path, encoding: str, rows: int, needed: int) -> Vocabulary:
    """The labels for a matrix of `rows`, of which the first `needed` must have one."""
    if path.name.lower().removesuffix(".gz").endswith(".json"):
        labels, numbered = _from_json(path, encoding), True
    else:
        labels, numbered = _from_lines(path, encoding, rows)
    if added := added_tokens_file(path):
        labels, numbered = labels | _from_json(added, encoding), True
    checked_labels(list(labels.values()), path)
    fitting = {row: labels[row] for row in sorted(labels) if row < rows}
    counts = f"{len(labels):,} labels for a matrix of {rows:,} rows."
    if not fitting:
        raise EmbedlabError(f"this has {counts}", path)
    # Without ids, a header or a missing special token would shift every label unseen.
    if not numbered and len(labels) > rows:
        raise EmbedlabError(f"this has {counts} It needs a line for each row, and no header.", path)
    if not numbered and len(labels) < min(rows, needed):
        message = f"this has {counts} If the last rows are padding, set `top` to {len(labels)}."
        raise EmbedlabError(message, path)
    if not len(labels) == len(fitting) == rows:
        log.warning(located(f"this has {counts} The {len(fitting):,} that match are used.", path))
    return fitting


def _from_lines(path: Path, encoding: str, rows: int) -> tuple[Vocabulary, bool]:
    """The labels, and whether the file gave their ids."""
    lines = [line.rstrip("\r\n") for line in read_lines(path, encoding)]
    filled = [line for line in lines if line.strip(" \t")]
    # A blank line is a token only where the count shows it.
    if len(filled) != rows and len(lines) >= rows and not "".join(lines[rows:]).strip():
        filled = lines[:rows]
    # Spaces around a token count only where they tell two apart.
    trimmed = [line.strip(" \t") or line for line in filled]
    filled = trimmed if len(set(trimmed)) == len(set(filled)) else filled
    cells = [line.rstrip("\t").split("\t") for line in filled]
    if not cells or any(len(pair) != 2 for pair in cells):
        return dict(enumerate(filled)), False
    first, second = zip(*cells, strict=True)
    for ids, labels in ((second, first), (first, second)):
        if set(ids) == set(map(str, range(len(cells)))):
            return dict(zip(map(int, ids), labels, strict=True)), True
    if not all(re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", cell) for cell in second):
        message = "of two columns, one must be the ids from 0, or the second a count or score."
        raise EmbedlabError(message, path)
    return dict(enumerate(first)), False


def _from_json(path: Path, encoding: str) -> Vocabulary:
    """A list, a map from label to id, or the `tokenizer.json` of Hugging Face."""
    content = parse_json("".join(read_lines(path, encoding, limit=MAX_JSON_CHARACTERS)), path)
    added = {}
    if (inner := member(content, "model", "vocab")) is not None:
        tokens = member(content, "added_tokens")
        pairs = [(member(token, "content"), member(token, "id")) for token in tokens or ()]
        content, added = inner, _by_id(pairs, path)
    if isinstance(content, list):  # a unigram model's entries are [piece, score]
        labels = (member(entry, 0) if isinstance(entry, list) else entry for entry in content)
        return dict(enumerate(labels)) | added
    return _by_id(content.items() if isinstance(content, dict) else [(None, None)], path) | added


def _by_id(pairs: Iterable[tuple[Any, Any]], path: Path) -> Vocabulary:
    labels: Vocabulary = {}
    for label, row in pairs:
        if type(row) is not int or row < 0:
            raise EmbedlabError("expected a list of labels, or a map from label to row.", path)
        labels.setdefault(row, label)
    return labels
