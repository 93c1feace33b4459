"""Telling a file of a word a line from one of sentences."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import mode

from embedlab.core.text import Line
from embedlab.tagger.column_layout import DOCUMENT_START, divided, holds_a_word
from embedlab.tagger.column_roles import ENOUGH_ROWS, is_known_tag, looks_like_a_tag, mostly
from embedlab.tagger.conllu import BLANK


def looks_like_columns(lines: Sequence[Line], is_one_word: Callable[[str], bool]) -> bool:
    """Whether `lines` hold a word each rather than a sentence each."""
    if any(line.startswith(DOCUMENT_START) for _, line in lines):
        return True
    filled = [line.strip() for _, line in lines if holds_a_word(line)]
    # Prose may have a tab here and there, and a column file may have few of its tags.
    firsts = [line.partition("\t")[0].strip() for line in filled]
    words = mostly(lambda cell: " " not in cell, firsts, 0.9) and mostly(is_one_word, firsts)
    if tabbed := [line for line in filled if "\t" in line]:
        return (words or len(tabbed) >= 0.6 * len(filled)) and not mostly(_is_list_item, tabbed)
    if len(filled) < 2:
        return False
    if words:
        return True
    layout, _, rows = divided(lines, None)
    tagged = [cells for _, cells in rows if len(cells) > 1]
    widths = [*map(len, tagged)]
    if not tagged or widths.count(width := mode(widths)) < 0.9 * len(tagged):
        return False
    if len(tagged) < 0.9 * len(rows):
        return mostly(is_known_tag, [cells[-1] for cells in tagged])
    if len(layout.header or ()) == width or _end_in_tags(tagged):
        return True
    if mostly(lambda cells: " " in cells[-1], tagged):  # prose with a comma in each line
        return False
    # Tags of any spelling: sentences do not come in blocks that are all of one length.
    gaps = sum(after > before + 1 for (before, _), (after, _) in pairwise(rows))
    return len(rows) >= ENOUGH_ROWS and 0 < gaps < len(rows) / 2


def _is_list_item(line: str) -> bool:
    """Whether one tab parts a number, a bullet or a speaker from prose."""
    _, *cells = line.split("\t")
    parts = cells[0].split()
    return len(cells) == 1 and len(parts) > 1 and not any(map(is_known_tag, parts))


def _end_in_tags(rows: list[list[str]]) -> bool:
    """A last word in capitals is no sign in a line of capitals, nor is a tag such as `.`."""
    telling = [cells for cells in rows if any(map(str.isalpha, cells[-1])) or cells[-1] == BLANK]

    def ends_in_a_tag(cells: list[str]) -> bool:
        shouted = len(cells[0]) > 1 and cells[0].isupper()
        return is_known_tag(cells[-1]) or (looks_like_a_tag(cells[-1]) and not shouted)

    return bool(telling) and mostly(ends_in_a_tag, telling, 0.6)
