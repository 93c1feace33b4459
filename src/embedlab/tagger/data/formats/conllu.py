"""Reads and writes CoNLL-U, the format of Universal Dependencies.

Its `Sentence` is also what the reader of every other format yields. A `Sentence` keeps its lines as
they were written, so tagging changes only the cells that it fills. The format is defined at
https://universaldependencies.org/format.html.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.limits import MAX_SENTENCE_WORDS
from embedlab.io.text import Line
from embedlab.tagger.data.entities import is_entity_tag, not_an_entity_tag, to_bio
from embedlab.tagger.data.example import Example, TextSpan, TreeError
from embedlab.tagger.data.tokens import Token

BLANK = "_"
WIDTH = 10
UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)

_AS_UNIVERSAL = {tag: tag for tag in UNIVERSAL_TAGS}
_FORM, _MISC = 1, 9
_COLUMNS = {"upos": 3, "xpos": 4, "feats": 5, "lemma": 2, "head": 6, "deprel": 7}
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+")
_RANGE = re.compile(r" *([0-9]{1,9})-([0-9]{1,9}) *(?=\t|$)")


@dataclass(slots=True)
class Word:
    """The ten cells of a word's line, as they were written."""

    cells: list[str]
    line: int | None = None
    """The line number in the file, for error messages."""

    @property
    def form(self) -> str:
        return self.cells[_FORM]

    def entity(self) -> str | None:
        """Return the entity tag, which is stored as NER in the MISC column, or None."""
        tag = self.note("NER")
        return None if tag in ("", BLANK, "-") else tag

    def set_tag(self, layer: str, tag: str) -> None:
        """Write `tag` into the cell of `layer`."""
        if layer == "ner":
            self.set_note("NER", tag)
        else:
            self.cells[_COLUMNS[layer]] = tag

    def note(self, key: str) -> str:
        """Return the value of `key` in the MISC column, or the empty string."""
        if not self._mentions(key):
            return ""
        notes = self.cells[_MISC].split("|")
        return next((n.partition("=")[2].strip() for n in notes if _key(n) == key.lower()), "")

    def set_note(self, key: str, value: str | None) -> None:
        """Set `key` in the MISC column, keeping its position if it has one. None removes it."""
        if value is None and not self._mentions(key):
            return
        misc = self.cells[_MISC].strip()
        notes = [] if misc in ("", BLANK) else misc.split("|")
        kept = [note for note in notes if _key(note) != key.lower()]
        if value is not None:
            place = [*map(_key, notes), key.lower()].index(key.lower())
            kept.insert(place, f"{key}={value}")
        if kept != notes:
            self.cells[_MISC] = "|".join(kept) or BLANK

    def space_after(self) -> str:
        """Return a space, or the empty string if MISC has SpaceAfter=No."""
        return "" if self.note("SpaceAfter").lower() == "no" else " "

    def _mentions(self, key: str) -> bool:
        """Check quickly whether MISC may hold `key`, to save parsing it for most words."""
        misc = self.cells[_MISC]
        return misc != BLANK and key.lower() in misc.lower()


def escaped(text: str) -> str:
    """Return `text` as a value for the MISC column, in which `|` separates entries."""
    return text.replace("|", r"\p")  # This is UD's escape.


def _key(note: str) -> str:
    return note.partition("=")[0].strip().lower()


@dataclass
class Sentence:
    """One sentence as lines of CoNLL-U. `path` is the file that error messages name."""

    path: Path
    lines: list[Word | str] = field(default_factory=list)
    """The words, and between them the comments, multiword tokens and empty nodes as text."""
    words: list[Word] = field(default_factory=list)
    exact_text: str | None = None
    """The text with all its whitespace, if the file keeps texts apart from their words."""
    spans: list[TextSpan] | None = None
    """The entities that start in `exact_text`, if the file gives them by offset."""

    def new_word(self, form: str) -> Word:
        """Return an unannotated word with the next id. Pass it to `add` once it has its tags."""
        return Word([str(len(self.words) + 1), form, *[BLANK] * (WIDTH - 2)])

    def add(self, line: Word | str, number: int | None = None) -> None:
        """Append a word or any other line, after checking it. `number` is its line in the file."""
        if isinstance(line, Word):
            if not line.form:
                raise EmbedlabError("the word is missing.", self.path, number)
            if (tag := line.entity()) and not is_entity_tag(tag):
                raise EmbedlabError(not_an_entity_tag(tag), self.path, number)
            line.line = number
            self.words.append(line)
        self.lines.append(line)
        if len(self.lines) > MAX_SENTENCE_WORDS:
            message = f"the sentence is over the limit of {MAX_SENTENCE_WORDS:,} words. Divide it."
            raise EmbedlabError(message, self.path, number)

    def example(self) -> Example:
        """Return the words and tags, with `_` read as unannotated. See `with_empty_feats`."""
        tags: dict[str, list[Any]] = {layer: self._tags(layer) for layer in _COLUMNS}
        tags["upos"] = [_AS_UNIVERSAL.get(tag and tag.upper(), tag) for tag in tags["upos"]]
        tags["ner"] = to_bio([word.entity() for word in self.words])
        tags = {layer: row for layer, row in tags.items() if any(row)}
        if "head" in tags:
            # A head that is not a plausible number stays text, so that `Example` refuses it.
            tags["head"] = [
                int(head) if head and head.isdecimal() and len(head) < 9 else head
                for head in tags["head"]
            ]
        try:
            return Example([sys.intern(word.form) for word in self.words], tags)
        except TreeError as error:
            message = f"{error} Correct it, or write {BLANK} for the head."
            raise EmbedlabError(message, self.path, self.words[error.index].line) from None

    def tokens(self) -> list[Token]:
        """Return the tokens, each followed by a space unless its MISC says otherwise."""
        tokens, words_to_skip = [], 0
        for line in self.lines:
            if isinstance(line, Word) and words_to_skip:
                words_to_skip -= 1
            elif isinstance(line, Word):
                tokens.append(Token(line.form, [line.form], line.space_after()))
            elif match := _RANGE.match(line):
                first, last = int(match[1]), int(match[2])
                multiword = Word(line.split("\t"))
                words = [word.form for word in self.words[first - 1 : last]]
                tokens.append(Token(multiword.form, words, multiword.space_after()))
                words_to_skip = len(words)
        return tokens

    def comment(self, key: str) -> str | None:
        """Return the value of `# key = value`, the empty string for `# key`, or else None."""
        for line in self.lines:
            if isinstance(line, Word):
                break
            name, _, value = line.partition("=")
            if name.removeprefix("#").strip().lower().removesuffix(" id") == key:
                return value.strip()
        return None

    def text(self) -> str:
        """Return the sentence as CoNLL-U, with the blank line that ends it."""
        lines = ("\t".join(line.cells) if isinstance(line, Word) else line for line in self.lines)
        return "\n".join(lines) + "\n\n"

    def _tags(self, layer: str) -> list[str | None]:
        column = _COLUMNS[layer]
        cells = [word.cells[column].strip() for word in self.words]
        return [sys.intern(cell) if cell and cell != BLANK else None for cell in cells]


def with_empty_feats(example: Example, layers: set[str]) -> Example:
    """Return `example` with the label `_` on words that have no morphological features.

    CoNLL-U writes both "no features" and "unannotated" as `_`. It means the first if the file has
    features and the word has its part of speech. `layers` are the layers that the file has.
    """
    if "feats" not in layers:
        return example
    others = [example.layer(layer) for layer in ("upos", "xpos") if layer in layers]
    tagged = map(any, zip(*others, strict=True)) if others else [True] * len(example)
    feats = [
        tag or (BLANK if has_pos else None)
        for tag, has_pos in zip(example.layer("feats"), tagged, strict=True)
    ]
    return example.with_tags(feats=feats)


def read_conllu(lines: Iterable[Line], path: Path) -> Iterator[Sentence]:
    """Yield the sentences in `lines`, which are numbered and have no line endings.

    A block that holds only comments gives a sentence with no words.
    """
    for blank, block in groupby(lines, lambda line: not line[1].strip()):
        if not blank:
            yield _sentence(block, path)


def _sentence(lines: Iterable[Line], path: Path) -> Sentence:
    """Parse one block of lines, and check its word ids and multiword ranges."""
    sentence, range_end, range_line = Sentence(path), 0, 0
    for number, line in lines:
        if line.startswith("#"):
            sentence.add(line, number)
            continue
        cells = _cells(line, path, number)
        identifier, expected = cells[0].strip(), len(sentence.words) + 1
        if identifier == str(expected):
            sentence.add(Word(cells), number)
            continue
        if match := _RANGE.fullmatch(identifier):
            if not range_end < int(match[1]) == expected <= int(match[2]):
                message = f"the range {identifier} must start at the next word, outside others."
                raise EmbedlabError(message, path, number)
            range_end, range_line = int(match[2]), number
        elif not _EMPTY_NODE.fullmatch(identifier):
            message = f"expected the word id {expected}, found {identifier!r}."
            hint = " Put a blank line between sentences." if identifier == "1" else ""
            raise EmbedlabError(message + hint, path, number)
        sentence.add(line, number)
    if range_end > len(sentence.words):
        raise EmbedlabError("the sentence ends before this range does.", path, range_line)
    return sentence


def _cells(line: str, path: Path, number: int) -> list[str]:
    """Split a line into its ten cells. Empty cells after those are ignored."""
    cells = line.split("\t")
    if len(cells) == WIDTH:
        return cells
    if len(cells) < WIDTH or any(map(str.strip, cells[WIDTH:])):
        message = f"expected the {WIDTH} tab-separated columns of CoNLL-U, found {len(cells)}."
        raise EmbedlabError(message, path, number)
    return cells[:WIDTH]
