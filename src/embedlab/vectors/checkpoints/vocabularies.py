"""The files that name the rows of a matrix."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import product, takewhile
from pathlib import Path
from typing import Any

from embedlab.core.delimited import unquoted
from embedlab.core.errors import EmbedlabError, located
from embedlab.core.json_files import checked, read_json
from embedlab.core.text import read_lines
from embedlab.vectors.checkpoints.pickles import member, members
from embedlab.vectors.labels import NOT_LABELS, unquoted_column

log = logging.getLogger(__name__)

Vocabulary = dict[int, str]
"""The label of each row that has one."""

_Columns = tuple[list[str], list[str]]
_SCORE = r"-?[0-9.]+(?:e[-+]?[0-9]+)?"
# Each pattern lacks its separator, and comes with the group that is the label.
_LABEL_AND_NUMBER = ((rf'(.+){{}} ?"?({_SCORE})"?[ \t]*', 1), (r' *"?([0-9]+)"?{}(.+)', 2))
_NAMES = "(word|token|label|term|entity|id|index|count|freq|frequency|score)"
_HEADER = re.compile(rf'[" ]*{_NAMES}"?[\t,; ][\t,;" ]*{_NAMES}[\t,;" ]*', re.IGNORECASE)


def find_vocabulary(folder: Path) -> Path | None:
    """That of a Hugging Face model."""
    paths = (folder / name for name in ("tokenizer.json", "vocab.json", "vocab.txt"))
    return next(filter(Path.is_file, paths), None)


def added_tokens_file(path: Path) -> Path | None:
    added = path.with_name("added_tokens.json")
    return added if path.name in ("vocab.json", "vocab.txt") and added.is_file() else None


def read_vocabulary(path: Path, encoding: str, rows: int, needed: int) -> Vocabulary:
    """The labels for a matrix of `rows`, of which the first `needed` must have one.

    `needed` is 0 for a model's own vocabulary, which the user did not choose for this matrix.
    """
    if path.name.lower().removesuffix(".gz").endswith(".json"):
        labels, numbered = _from_json(path, encoding), True
    else:
        labels, numbered = _from_lines(path, encoding, rows)
    if added := added_tokens_file(path):
        labels, numbered = labels | _from_json(added, encoding), True
    checked(list(labels.values()), list[str], path, NOT_LABELS)
    fitting = {row: labels[row] for row in sorted(labels) if row < rows}
    counts = f"{len(labels):,} labels for a matrix of {rows:,} rows."
    if not fitting:
        raise EmbedlabError(f"this has {counts}", path)
    if not needed and len(labels) > 2 * rows:
        message = f"this has {counts} Name the matrix of words as `tensor`, or give `vocabulary`."
        raise EmbedlabError(message, path)
    if len(labels) == rows == max(labels) and 0 not in labels:
        message = f"the ids run from 1 to {rows:,}, but rows are counted from 0. Subtract 1."
        raise EmbedlabError(message, path)
    # Without ids, a header or a missing special token would shift every label unseen.
    if not numbered and len(labels) > rows:
        raise EmbedlabError(f"this has {counts} It needs a line for each row, and no header.", path)
    if not numbered and len(labels) < min(rows, needed):
        message = (
            f"this has {counts} If the first rows are special tokens, such as <pad>, add a line "
            f"for each. If the last rows are padding, set `top` to {len(labels)}."
        )
        raise EmbedlabError(message, path)
    if not len(labels) == len(fitting) == rows:
        log.warning(located(f"this has {counts} The {len(fitting):,} that match are used.", path))
    return fitting


def _from_lines(path: Path, encoding: str, rows: int) -> tuple[Vocabulary, bool]:
    """The labels, and whether the file gave their ids."""
    lines = [line.rstrip("\r\n") for line in read_lines(path, encoding)]
    filled = [line for line in lines if line.strip(" \t")]
    body = lines.copy()
    if filled and _HEADER.fullmatch(filled[0]):
        body[lines.index(filled[0])] = ""
    if columns := _tab_columns(body, path) or _other_columns(body, path):
        return _from_columns(*columns, rows, path)
    # A blank line is a token only where the count shows it.
    if len(filled) != rows and len(lines) >= rows and not "".join(lines[rows:]).strip():
        filled = lines[:rows]
    return dict(enumerate(_trimmed(unquoted_column(filled)))), False


def _trimmed(labels: Sequence[str]) -> Sequence[str]:
    """Spaces around a token count only where they tell two apart."""
    trimmed = [label.strip(" \t") or label for label in labels]
    return trimmed if len(set(trimmed)) == len(set(labels)) else labels


def _tab_columns(lines: list[str], path: Path) -> _Columns | None:
    numbered = ((n, line) for n, line in enumerate(lines, start=1) if line.strip(" \t"))
    rows = {number: line.rstrip(" \t").split("\t") for number, line in numbered}
    if 2 * sum(len(cells) > 1 and cells[0] != "" for cells in rows.values()) <= len(rows):
        return None
    for number, cells in rows.items():
        if len(cells) != 2:
            message = f"expected a label and its id or score, but the cells here are {len(cells)}."
            raise EmbedlabError(message, path, number)
    first, second = (unquoted_column([cells[n] for cells in rows.values()]) for n in (0, 1))
    return first, second


def _other_columns(lines: list[str], path: Path) -> _Columns | None:
    """Lines like `the 1061396`, `the,0` or `0 the`, if the labels differ without the numbers."""
    for mark, (pattern, side) in product(",; ", _LABEL_AND_NUMBER):
        rows = [line for line in lines if line.strip(f" \t{mark}")]
        if all(row.endswith(mark) for row in rows):  # a spreadsheet's empty column
            rows = [row[:-1] for row in rows]
        matches = [*takewhile(bool, map(re.compile(pattern.format(mark)).fullmatch, rows))]
        if not 1 < len(matches) == len(rows):
            continue
        labels = [match[side] for match in matches if match]
        if len(set(labels)) == len(labels):
            numbers = [match[3 - side] for match in matches if match]
            if mark != " ":
                labels = [unquoted(label) or label for label in labels]
            message = (
                f"read as two columns, so the first label is {labels[0]!r}. "
                "If the numbers are part of the labels, give those as a JSON list."
            )
            log.warning(located(message, path))
            return (labels, numbers) if side == 1 else (numbers, labels)
    return None


def _from_columns(
    first: list[str], second: list[str], rows: int, path: Path
) -> tuple[Vocabulary, bool]:
    for cells, labels in ((second, first), (first, second)):
        if all(re.fullmatch(r" *[0-9]{1,18} *", cell) for cell in cells):
            ids = [*map(int, cells)]
            # Counts fall, and ids may start after some reserved rows.
            if len(set(ids)) == len(ids) and (
                max(ids) < len(ids) or (max(ids) <= rows and ids != sorted(ids, reverse=True))
            ):
                return dict(zip(ids, _trimmed(labels), strict=True)), True
    if not all(re.fullmatch(f" *{_SCORE}", cell) for cell in second):
        message = (
            "of two columns, one must be the rows' ids, or the second a count or score. "
            "Delete any header."
        )
        raise EmbedlabError(message, path)
    return dict(enumerate(_trimmed(first))), False


def _from_json(path: Path, encoding: str) -> Vocabulary:
    """A list, a map from label to id, or the `tokenizer.json` of Hugging Face."""
    content = read_json(path, encoding=encoding)
    added = {}
    if (inner := member(content, "model", "vocab")) is not None:
        tokens = members(member(content, "added_tokens")).values()
        pairs = [(member(token, "content"), member(token, "id")) for token in tokens]
        content, added = inner, _by_id(pairs, path)
    if isinstance(content, list):  # a unigram model's entries are [piece, score]
        labels = (member(entry, 0) if isinstance(entry, list) else entry for entry in content)
        return dict(enumerate(labels)) | added
    return _by_id(content.items() if isinstance(content, dict) else [(None, None)], path) | added


def _by_id(pairs: Iterable[tuple[Any, Any]], path: Path) -> Vocabulary:
    labels: Vocabulary = {}
    pairs = list(pairs)
    for label, row in pairs:
        if type(row) is not int or row < 0:
            raise EmbedlabError("expected a list of labels, or a map from label to row.", path)
        labels.setdefault(row, label)
    if 10 * len(labels) < 9 * len(pairs):  # a tokenizer may have a few aliases
        raise EmbedlabError("many labels share a number. Give each its row, not its count.", path)
    return labels
