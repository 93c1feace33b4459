"""CoNLL-U: the form in which every sentence is read from lines and written."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from embedlab.core.errors import EmbedlabError
from embedlab.tagger.entities import is_entity_tag, not_an_entity_tag, to_bio
from embedlab.tagger.example import Example, Tags

BLANK = "_"
WIDTH = 10
MAX_WORDS = 50_000
UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)

Line = tuple[int, str]
"""A line's number, and its text without the ending."""

_FORM, _MISC = 1, 9
_COLUMNS = {"upos": 3, "xpos": 4, "feats": 5}
_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a multiword token or an empty node


@dataclass(slots=True)
class Word:
    """The ten cells of a word's line, as they were written."""

    cells: list[str]

    @property
    def form(self) -> str:
        return self.cells[_FORM]

    def tag(self, layer: str) -> str | None:
        if layer == "ner":
            tag = self.note("NER")
            return None if tag in ("", BLANK, "-") else tag
        tag = self.cells[_COLUMNS[layer]].strip()
        if layer == "upos" and tag.upper() in UNIVERSAL_TAGS:
            tag = tag.upper()
        return None if tag in ("", BLANK) else sys.intern(tag)

    def set_tag(self, layer: str, tag: str) -> None:
        if layer == "ner":
            self.set_note("NER", tag)
        else:
            self.cells[_COLUMNS[layer]] = tag

    def note(self, key: str) -> str:
        """The value of `key` in MISC, or the empty string."""
        notes = self.cells[_MISC].split("|") if self._mentions(key) else ()
        return next((n.partition("=")[2].strip() for n in notes if _key(n) == key.lower()), "")

    def set_note(self, key: str, value: str | None) -> None:
        """Set `key` in MISC, in its place if it is there. None removes it."""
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

    def _mentions(self, key: str) -> bool:
        return key.lower() in self.cells[_MISC].lower()


def _key(note: str) -> str:
    return note.partition("=")[0].strip().lower()


@dataclass
class Sentence:
    path: Path
    lines: list[Word | str] = field(default_factory=list)
    """The words, and between them the comments, multiword tokens and empty nodes as text."""
    words: list[Word] = field(default_factory=list)

    def new_word(self, form: str) -> Word:
        """A word with no annotation, ready to be added next."""
        return Word([str(len(self.words) + 1), form, *[BLANK] * (WIDTH - 2)])

    def add(self, line: Word | str, number: int | None = None) -> None:
        if isinstance(line, Word):
            if not line.form:
                raise EmbedlabError("the word is missing.", self.path, number)
            if (tag := line.tag("ner")) and not is_entity_tag(tag):
                raise EmbedlabError(not_an_entity_tag(tag), self.path, number)
            self.words.append(line)
        self.lines.append(line)
        if len(self.lines) > MAX_WORDS:
            message = f"the sentence is over the limit of {MAX_WORDS:,} words. Divide it."
            raise EmbedlabError(message, self.path, number)

    def example(self) -> Example:
        """With `_` read as unannotated in every layer: see `with_empty_feats`."""
        tags: dict[str, Tags] = {layer: [w.tag(layer) for w in self.words] for layer in _COLUMNS}
        tags["ner"] = to_bio([word.tag("ner") for word in self.words])
        words = [sys.intern(word.form) for word in self.words]
        return Example(words, {layer: row for layer, row in tags.items() if any(row)})

    def text(self) -> str:
        lines = ("\t".join(line.cells) if isinstance(line, Word) else line for line in self.lines)
        return "\n".join(lines) + "\n\n"


def with_empty_feats(example: Example, layers: set[str]) -> Example:
    """`example`, from a file that has `layers`, with `_` as the label of words with no features.

    CoNLL-U writes both "no features" and "unannotated" as `_`. It is the first if the file has
    features and the word has its part of speech.
    """
    if "feats" not in layers:
        return example
    others = [example.layer(layer) for layer in ("upos", "xpos") if layer in layers]
    feats = [
        tag or (BLANK if any(pos) or not pos else None)
        for tag, *pos in zip(example.layer("feats"), *others, strict=True)
    ]
    return Example(example.words, {**example.tags, "feats": feats})


def read_conllu(lines: Iterable[Line], path: Path) -> Iterator[Sentence]:
    """The sentences. Comments that stand by themselves come as a sentence with no words."""
    sentence = Sentence(path)
    for number, line in lines:
        if not line.strip():
            if sentence.lines:
                yield sentence
                sentence = Sentence(path)
        elif line.startswith("#"):
            sentence.add(line, number)
        else:
            cells = _cells(line, path, number)
            identifier, expected = cells[0].strip(), str(len(sentence.words) + 1)
            if identifier != expected and not _NOT_A_WORD.fullmatch(identifier):
                message = f"expected the word id {expected}, found {identifier!r}."
                hint = " Put a blank line between sentences." if identifier == "1" else ""
                raise EmbedlabError(message + hint, path, number)
            sentence.add(Word(cells) if identifier == expected else line, number)
    if sentence.lines:
        yield sentence


def _cells(line: str, path: Path, number: int) -> list[str]:
    cells = line.split("\t")
    if len(cells) < WIDTH or any(map(str.strip, cells[WIDTH:])):
        message = f"expected the {WIDTH} tab-separated columns of CoNLL-U, found {len(cells)}."
        raise EmbedlabError(message, path, number)
    return cells[:WIDTH]
