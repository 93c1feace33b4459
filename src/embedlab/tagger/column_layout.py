"""Working out how a column file is laid out, from its lines."""

import csv
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from pathlib import Path
from statistics import mode
from typing import TypeVar

from embedlab.core.delimited import SEPARATORS, Row, column_key
from embedlab.core.errors import EmbedlabError, located
from embedlab.tagger.conllu import BLANK, UNIVERSAL_TAGS, Line
from embedlab.tagger.entities import is_entity_tag

log = logging.getLogger(__name__)

T = TypeVar("T")

SKIP = "_"
DOCUMENT_START = "-DOCSTART-"

_TITLE_LINES = 5
_ENOUGH_ROWS = 10
"""With fewer, a pattern in the rows may be chance."""
_QUOTED = re.compile(r'"([^"]|"")*"')
_TYPED_ENTITY = re.compile(r"[BIESLU][-_][A-Za-z].*")
_SENTENCE_HEADER = re.compile(r"(doc|document|sent|sentence)_?(id|idx|index|no|number)?")
_ANY_TAG = "tag"
_HEADERS = {
    **dict.fromkeys(("form", "word", "words", "token", "tokens", "text"), "form"),
    **dict.fromkeys(("tag", "tags", "label", "labels", "pos", "pos_tag", "pos_tags"), _ANY_TAG),
    **dict.fromkeys(("ner", "ner_tag", "ner_tags", "entity", "bio", "iob"), "ner"),
    **dict.fromkeys(("id", "chunk", "chunk_tag", "chunk_tags"), SKIP),
    **dict.fromkeys(("feats", "features", "morph"), "feats"),
    **dict.fromkeys(("deprel", "dep"), "deprel"),
    **{name: name for name in ("upos", "xpos", "lemma", "head")},
}


@dataclass(frozen=True)
class Layout:
    separator: str
    roles: Sequence[str] = ()
    """For each column: `form`, a layer, or `_`."""
    header: list[str] | None = None
    header_line: int = 0
    quoted: bool = False
    """Whether quotes are syntax although the separator is no comma or semicolon."""

    def cells(self, line: str) -> list[str]:
        """The cells of a line, or none if it is blank. Raises `csv.Error` for an open quote."""
        if self.separator == "tab" or "\t" in line.strip():
            cells = line.split("\t")
        elif self.separator == "space":
            cells = re.findall("[^ \t]+", line)
        elif self.separator == "pipe":
            cells = line.split("|")
        else:
            mark, line = SEPARATORS[self.separator], line.strip("\t")
            cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True, strict=True))
        cells = [cell.strip(" \t") for cell in cells]
        if self.quoted:
            cells = [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]
        return cells if any(map(str.strip, cells)) else []

    def sentence_columns(self) -> list[int]:
        """The columns that number sentences or documents, as `sentence_id` does."""
        names = enumerate(map(column_key, self.header or ()))
        return [index for index, name in names if _SENTENCE_HEADER.fullmatch(name)]

    def id_column(self) -> int | None:
        """The column that gives the numbers by which a column of heads refers to words."""
        names = [*map(column_key, self.header or ())][: len(self.roles)]
        return names.index("id") if "id" in names and "head" in self.roles else None


def is_comment(line: str) -> bool:
    """`#` may be a word, so only a line such as `# sent_id = 1` or `# newdoc` is a comment."""
    return re.match(r"# *([\w.-]+( id)? = [^\t]*|newdoc *|newpar *)\t*$", line) is not None


def find_layout(lines: Sequence[Line], roles: Sequence[str] | None, path: Path) -> Layout:
    """The layout of a file that starts with `lines`. `roles` are the user's, if given."""
    one_column = roles is not None and len(roles) == 1
    layout, title, rows = _divided(lines, "tab" if one_column else None)
    if title:
        log.warning(located("the lines above this header are skipped.", path, layout.header_line))
    if roles is None:
        try:
            roles = _roles([cells for _, cells in rows], layout.header)
        except ValueError as error:
            raise EmbedlabError(str(error), path, layout.header_line or rows[0][0]) from None
    if layout.header is None and _starts_with_a_heading([cells for _, cells in rows], roles):
        message = "read as a word with its tags. If it is a header or a title, remove it."
        log.warning(located(message, path, rows[0][0]))
    return replace(layout, roles=roles)


def looks_like_columns(lines: Sequence[Line], is_one_word: Callable[[str], bool]) -> bool:
    """Whether `lines` hold a word each rather than a sentence each."""
    if any(line.startswith(DOCUMENT_START) for _, line in lines):
        return True
    filled = [line.strip() for _, line in lines if _holds_a_word(line)]
    # Prose may have a tab here and there, and a column file may have few of its tags.
    firsts = [line.partition("\t")[0].strip() for line in filled]
    words = _mostly(lambda cell: " " not in cell, firsts, 0.9) and _mostly(is_one_word, firsts)
    if tabbed := [line for line in filled if "\t" in line]:
        return (words or len(tabbed) >= 0.6 * len(filled)) and not _mostly(_is_list_item, tabbed)
    if len(filled) < 2:
        return False
    if words:
        return True
    layout, _, rows = _divided(lines, None)
    tagged = [cells for _, cells in rows if len(cells) > 1]
    widths = [*map(len, tagged)]
    if not tagged or widths.count(width := mode(widths)) < 0.9 * len(tagged):
        return False
    if len(tagged) < 0.9 * len(rows):
        return _mostly(_is_known_tag, [cells[-1] for cells in tagged])
    if len(layout.header or ()) == width or _end_in_tags(tagged):
        return True
    if _mostly(lambda cells: " " in cells[-1], tagged):  # prose with a comma in each line
        return False
    # Tags of any spelling: sentences do not come in blocks that are all of one length.
    gaps = sum(after > before + 1 for (before, _), (after, _) in pairwise(rows))
    return len(rows) >= _ENOUGH_ROWS and 0 < gaps < len(rows) / 2


def _is_list_item(line: str) -> bool:
    """Whether one tab parts a number, a bullet or a speaker from prose."""
    _, *cells = line.split("\t")
    parts = cells[0].split()
    return len(cells) == 1 and len(parts) > 1 and not any(map(_is_known_tag, parts))


def _end_in_tags(rows: list[list[str]]) -> bool:
    """A last word in capitals is no sign in a line of capitals, nor is a tag such as `.`."""
    telling = [cells for cells in rows if any(map(str.isalpha, cells[-1])) or cells[-1] == BLANK]

    def ends_in_a_tag(cells: list[str]) -> bool:
        shouted = len(cells[0]) > 1 and cells[0].isupper()
        return _is_known_tag(cells[-1]) or (_looks_like_a_tag(cells[-1]) and not shouted)

    return bool(telling) and _mostly(ends_in_a_tag, telling, 0.6)


def _holds_a_word(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(DOCUMENT_START) and not is_comment(line)


def _divided(lines: Sequence[Line], separator: str | None) -> tuple[Layout, list[Row], list[Row]]:
    """The layout without its roles, the rows above its header, and the rows of words."""
    filled = [(number, line) for number, line in lines if _holds_a_word(line)]
    layout = Layout(separator or _separator([line for _, line in filled]))
    rows = _rows(filled, layout)
    if layout.separator not in ("comma", "semicolon") and _are_quoted([c for _, c in rows]):
        layout = replace(layout, quoted=True)
        rows = _rows(filled, layout)
    for index, (number, cells) in enumerate(rows[:_TITLE_LINES]):
        if _is_header(cells):
            words = [row for row in rows[index:] if row[1] != cells]
            return replace(layout, header=cells, header_line=number), rows[:index], words
    return layout, [], rows


def _rows(lines: Sequence[Line], layout: Layout) -> list[Row]:
    rows = []
    for number, line in lines:
        with suppress(csv.Error):  # the reader refuses it, with its number
            if cells := layout.cells(line):
                rows.append((number, cells))
    return rows


def _separator(lines: list[str]) -> str:
    if any("\t" in line.strip() for line in lines):
        return "tab"
    texts = [line.strip() for line in lines]
    # Feature lists hold pipes, so spaces come first.
    marks = {name: SEPARATORS[name] for name in ("semicolon", "comma", "space", "pipe")}
    body = texts[len(texts) // 2 :]  # clear of a title
    for name, mark in marks.items():
        if sum(mark in text for text in body) > 0.8 * len(body):
            return name
    # Where only some words have their tags, the tags must not become a part of those words.
    for name, mark in marks.items():
        ends = [text.rpartition(mark)[2].strip() for text in texts if mark in text]
        if ends and _mostly(_is_known_tag, ends):
            return name
    blank_tags = any(line.endswith("\t") for line in lines)
    return "space" if not blank_tags and _mostly(lambda text: " " in text, texts) else "tab"


def _are_quoted(rows: list[list[str]]) -> bool:
    """Whether the quotes are those that spreadsheets, pandas and R add, and no part of a word."""
    cells = [cell for row in rows for cell in row if '"' in cell]
    if cells and _mostly(lambda row: row[1:] and _QUOTED.fullmatch(row[-1]), rows):
        return True
    needed = any(mark in cell[1:-1] for cell in cells for mark in '",')
    return needed and all(map(_QUOTED.fullmatch, cells))


def _header_role(cell: str) -> str | None:
    name = column_key(cell)
    return SKIP if not cell or _SENTENCE_HEADER.fullmatch(name) else _HEADERS.get(name)


def _is_header(cells: list[str]) -> bool:
    names = [_header_role(cell) for cell in cells if cell]
    has_tags = any(name not in (None, "form", SKIP) for name in names)
    return names.count("form") == 1 and (has_tags or set(names) == {"form", SKIP})


def _starts_with_a_heading(rows: list[list[str]], roles: Sequence[str]) -> bool:
    """Whether the first row is likely a header or a title in words that `_HEADERS` lacks."""
    if len(rows) > 1 and len(rows[0]) > 1 and not any(rows[0][1:]) and all(map(all, rows[1:])):
        return True
    for index, role in enumerate(roles):
        if role in ("upos", "xpos") and len(rows) > 1 and index < len(rows[0]):
            first, *others = (cells[index] for cells in rows if index < len(cells))
            odd = not _looks_like_a_tag(first) and _mostly(_looks_like_a_tag, others)
            if first not in others and (odd or column_key(first) in _HEADERS):
                return True
    return False


def _roles(rows: list[list[str]], header: list[str] | None) -> list[str]:
    """Raises `ValueError` if the columns could be read in more than one way."""
    unclear = ValueError(
        "cannot tell what each column holds. Name them in the `columns` setting, "
        "with _ for one to skip: [_, form, upos, ner]."
    )
    width = len(header) if header else mode([*map(len, rows)] or [1])
    columns = list(zip_longest(*rows, [""] * width, fillvalue=""))[:width]
    named = [*map(_header_role, header)] if header else ["form", *[_ANY_TAG] * (width - 1)]
    forms = columns[named.index("form")]
    words = [form for form in forms if form]
    if words and _mostly(lambda word: word.count(" ") > 1, words):
        raise ValueError(
            "this has a sentence a line, where a column file has a word a line. "
            "If these are words, name the columns in the `columns` setting."
        )
    if not header and width > 1 and _not_words(words):
        raise unclear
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
    if len(roles) < width or len(set(used)) < len(used):
        raise unclear
    return roles


def _not_words(cells: list[str]) -> bool:
    tests = (str.isdigit, _is_known_tag)
    return len(cells) > 1 and any(_mostly(test, cells, 0.9) for test in tests)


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
    # Entities with another sign for O, such as a zero, are refused at its first line.
    untyped = {tag for tag in tags if not _TYPED_ENTITY.fullmatch(tag)}
    if len(untyped) < 2 and untyped != set(tags):
        return "ner"
    if _mostly(lambda tag: "=" in tag[1:], tags):
        return "feats"
    lemmas = _mostly(lambda pair: pair[0].isalpha() and pair[0].lower() in pair[1].lower(), pairs)
    # Tags are fewer than words, so here the columns have changed places.
    words = len(tags) >= _ENOUGH_ROWS and _variety(tags) > 1.5 * _variety(forms)
    return None if lemmas or (words and not _mostly(_looks_like_a_tag, tags)) else "xpos"


def _variety(cells: Sequence[str]) -> int:
    return len(set(cells) - {""})


def _is_known_tag(cell: str) -> bool:
    return cell in UNIVERSAL_TAGS or cell == "O" or _TYPED_ENTITY.fullmatch(cell) is not None


def _looks_like_a_tag(cell: str) -> bool:
    if cell == BLANK or cell.upper() in UNIVERSAL_TAGS or is_entity_tag(cell):
        return True
    return " " not in cell and (cell.isupper() or "=" in cell[1:])


def _mostly(test: Callable[[T], object], values: Sequence[T], share: float = 0.5) -> bool:
    return sum(bool(test(value)) for value in values) >= share * len(values)
