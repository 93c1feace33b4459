"""Working out how a column file is laid out, from its lines."""

import csv
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from statistics import mode
from typing import TypeVar

from embedlab.core.errors import EmbedlabError, located
from embedlab.core.tables import SEPARATORS, column_key
from embedlab.tagger.conllu import BLANK, UNIVERSAL_TAGS, Line
from embedlab.tagger.entities import is_entity_tag

log = logging.getLogger(__name__)

T = TypeVar("T")

SKIP = "_"
DOCUMENT_START = "-DOCSTART-"

_TITLE_LINES = 5
_ANY_TAG = "tag"
_HEADERS = {
    **dict.fromkeys(("form", "word", "words", "token", "tokens", "text"), "form"),
    **dict.fromkeys(("tag", "tags", "label", "labels", "pos", "pos_tag", "pos_tags"), _ANY_TAG),
    **dict.fromkeys(("ner", "ner_tag", "ner_tags", "entity", "bio", "iob"), "ner"),
    **dict.fromkeys(("id", "lemma", "chunk", "chunk_tag", "chunk_tags"), SKIP),
    **dict.fromkeys(("feats", "features", "morph"), "feats"),
    **{"upos": "upos", "xpos": "xpos"},
}


@dataclass(frozen=True)
class Layout:
    separator: str
    roles: Sequence[str]
    """For each column: `form`, a layer, or `_`."""
    header: list[str] | None = None
    header_line: int = 0


def split_cells(line: str, separator: str) -> list[str]:
    """The cells of a line, or none if it is blank. Raises `csv.Error` for an open quote."""
    if "\t" in line or separator == "tab":
        cells = line.split("\t")
    elif separator == "space":
        cells = re.findall("[^ ]+", line)
    elif separator == "pipe":
        cells = line.split("|")
    else:
        mark = SEPARATORS[separator]
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True, strict=True))
    return [cell.strip(" ") for cell in cells] if any(map(str.strip, cells)) else []


def is_comment(line: str) -> bool:
    """`#` may be a word, so only a line such as `# sent_id = 1` is a comment."""
    return re.match(r"# *[\w.-]+( id)? = [^\t]*\t*$", line) is not None


def find_layout(lines: Sequence[Line], roles: Sequence[str] | None, path: Path) -> Layout:
    """The layout of a file that starts with `lines`. `roles` are the user's, if given."""
    filled = [(number, line) for number, line in lines if holds_a_word(line)]
    one_column = roles is not None and len(roles) == 1
    separator = "tab" if one_column else _separator([line for _, line in filled])
    rows = [(number, cells) for number, line in filled if (cells := _cells(line, separator))]
    header, header_line = None, 0
    for number, cells in rows[:_TITLE_LINES]:
        if _is_header(cells):
            header, header_line = cells, number
            if number > rows[0][0]:
                log.warning(located("the lines above this header are skipped.", path, number))
            break
    rows = [row for row in rows if row[0] > header_line and row[1] != header]
    if roles is None:
        roles = _roles([cells for _, cells in rows], header)
        if roles is None:
            message = (
                "cannot tell what each column holds. Name them in the `columns` setting, "
                "with _ for one to skip: [_, form, upos, ner]."
            )
            raise EmbedlabError(message, path, header_line or rows[0][0])
    return Layout(separator, roles, header, header_line)


def looks_like_columns(lines: Sequence[Line]) -> bool:
    """Whether `lines` hold a word each rather than a sentence each."""
    filled = [line for _, line in lines if holds_a_word(line)]
    if any("\t" in line.strip() or line.startswith(DOCUMENT_START) for _, line in lines):
        return True
    rows = [split_cells(line, "space") for line in filled]
    if len(rows) < 2 or not _mostly(lambda cells: len(cells) == len(rows[-1]), rows, 0.9):
        return False
    return len(rows[-1]) == 1 or _mostly(_looks_like_a_tag, [cells[-1] for cells in rows])


def holds_a_word(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(DOCUMENT_START) and not is_comment(line)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return split_cells(line, separator)
    except csv.Error:
        return []  # the reader refuses it, with its number


def _separator(lines: list[str]) -> str:
    if any("\t" in line.strip() or line.endswith("\t") for line in lines):
        return "tab"
    # The last lines, to be clear of a title. Feature lists hold pipes, so spaces come first.
    for name in ("semicolon", "comma", "space", "pipe"):
        mark, body = SEPARATORS[name], lines[len(lines) // 2 :]
        if sum(mark in line.strip() for line in body) > 0.8 * len(body):
            return name
    return "space" if _mostly(lambda line: " " in line.strip(), lines) else "tab"


def _is_header(cells: list[str]) -> bool:
    names = [_HEADERS.get(column_key(cell)) for cell in cells if cell]
    return names.count("form") == 1 and any(name not in (None, "form", SKIP) for name in names)


def _roles(rows: list[list[str]], header: list[str] | None) -> list[str] | None:
    """None if the columns could be read in more than one way."""
    width = len(header) if header else mode([*map(len, rows)] or [1])
    columns = list(zip_longest(*rows, [""] * width, fillvalue=""))[:width]
    named = [_HEADERS.get(column_key(cell)) if cell else SKIP for cell in header or ()]
    named = named or ["form", *[_ANY_TAG] * (width - 1)]
    forms = columns[named.index("form")]
    if not header and width > 1 and _not_words([form for form in forms if form]):
        return None
    guessed = [
        _layer_of(column, forms) if name == _ANY_TAG else name
        for name, column in zip(named, columns, strict=True)
    ]
    # CoNLL-2003 has chunk tags, which look the same, before its entity tags.
    roles = [
        SKIP if role == "ner" and "ner" in guessed[index + 1 :] else role
        for index, role in enumerate(guessed)
        if role
    ]
    used = [role for role in roles if role != SKIP]
    return roles if len(roles) == width and len(set(used)) == len(used) else None


def _not_words(cells: list[str]) -> bool:
    def is_tag(cell: str) -> bool:
        return cell in UNIVERSAL_TAGS or cell == "O" or (cell[1:2] == "-" and is_entity_tag(cell))

    return len(cells) > 1 and (_mostly(str.isdigit, cells, 0.9) or _mostly(is_tag, cells, 0.9))


def _layer_of(column: Sequence[str], forms: Sequence[str]) -> str | None:
    """What most of the cells are, so that a mistyped tag does not change what its column is."""
    pairs = [pair for pair in zip(column, forms, strict=True) if pair[0] not in ("", BLANK, "-")]
    tags = [tag for tag, _ in pairs]
    if not tags:
        return SKIP
    if _mostly(lambda tag: tag.upper() in UNIVERSAL_TAGS, tags):
        return "upos"
    # Some tag sets have a bare B, I or S among others.
    if _mostly(is_entity_tag, tags) and _mostly(lambda tag: tag[1:] or tag in "BIOo", tags):
        return "ner"
    if _mostly(lambda tag: "=" in tag[1:], tags):
        return "feats"
    lemmas = _mostly(lambda pair: pair[0].isalpha() and pair[0].lower() in pair[1].lower(), pairs)
    return None if lemmas else "xpos"


def _looks_like_a_tag(cell: str) -> bool:
    return cell == BLANK or cell.isupper() or is_entity_tag(cell) or "=" in cell[1:]


def _mostly(test: Callable[[T], object], values: Sequence[T], share: float = 0.5) -> bool:
    return sum(bool(test(value)) for value in values) >= share * len(values)
