"""The `Example`, which is one sentence with its annotations."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

Tags = Sequence[str | None]
"""One layer of a sentence: a label for each word, or None where it is unannotated."""
Heads = Sequence[int | None]
"""Each word's head: its number from 1, or 0 for the root, or None where it is unannotated."""

_INTEGERS = (int, np.integer)


class TreeError(ValueError):
    """The heads cannot form a tree. `index` is the position of a word at fault."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class TextSpan(NamedTuple):
    """An entity of the type `label`, which covers text[start:end]."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class Example:
    """An example is one sentence, with any layers of annotation.

    A layer has one value for each word, and a sentence may lack any layer. Entities are the layer
    `ner`, in the BIO scheme. A tree is the layers `head`, of integers, and `deprel`. The raw text
    is stored in the layers `gap` and `token`.
    """

    words: Sequence[str]
    """The words as CoNLL-U has them, so a multiword token gives several."""
    tags: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each layer, this holds a tag for each word, or None where the word is unannotated."""
    paragraph: int = field(default=0, compare=False)
    """Consecutive sentences with the same number belong to one paragraph."""
    document: str | None = field(default=None, compare=False)
    """The id of the sentence's document, if its file gives one."""
    text: str | None = field(default=None, compare=False)
    """The exact text, if the file has it. A document's sentences add up to all of its text."""
    spans: Sequence[TextSpan] | None = field(default=None, compare=False)
    """If it was annotated by offset: every entity that starts in `text`, even overlapping ones."""

    def __post_init__(self) -> None:
        if isinstance(self.words, str):
            raise TypeError("give a list of words, such as text.split(), not a string")
        # The values are copied, so that an augmenter cannot change the corpus that it is given.
        object.__setattr__(self, "words", tuple(self.words))
        object.__setattr__(self, "tags", {layer: tuple(tags) for layer, tags in self.tags.items()})
        for layer, tags in self.tags.items():
            if len(tags) != len(self.words):
                raise ValueError(f"{len(self.words)} words have {len(tags)} {layer} tags")
        for tag in dict.fromkeys(self.tags.get("ner", ())):
            if tag not in (None, "O") and not str(tag).startswith(("B-", "I-")):
                raise ValueError(f"the ner tag {tag!r} is not O, B-TYPE, I-TYPE or None")
        check_tree(self.tags.get("head", ()))

    def __len__(self) -> int:
        return len(self.words)

    def layer(self, name: str) -> Sequence[Any]:
        """Return the tags of the layer `name`. They are all None if the sentence lacks it."""
        return self.tags.get(name) or (None,) * len(self)

    def has(self, layer: str) -> bool:
        """Return whether any word is annotated for `layer`."""
        tags = self.tags.get(layer, ())
        return any(tags) or 0 in tags  # A head of 0 is an annotation too.

    def with_tags(self, **tags: Sequence[Any]) -> Self:
        """Return a copy with these layers added or replaced."""
        return replace(self, tags={**self.tags, **tags})

    def onto(self, words: Sequence[str], sources: Sequence[int | None]) -> Self:
        """Return an example of the new `words`, with tags carried over from this one.

        `sources` gives the index of the old word that each new word takes its tags from, or None
        for no tags. Heads are renumbered. A word whose head was dropped has no head, and a word
        with a new neighbour has no `gap`.
        """
        tags = {
            layer: [None if source is None else row[source] for source in sources]
            for layer, row in self.tags.items()
        }
        if "head" in tags:
            numbers = {old + 1: new for new, old in enumerate(sources, 1) if old is not None}
            # `head and` leaves a root (0) and a blank (None) as they are.
            tags["head"] = [head and numbers.get(head) for head in tags["head"]]
        if "gap" in tags:
            for index, (source, following) in enumerate(pairwise([*sources, len(self)])):
                if source is None or following != source + 1:
                    tags["gap"][index] = None
        return type(self)(words, tags, self.paragraph, self.document)

    def part(self, start: int, stop: int) -> Self:
        """Return words[start:stop] as an example. Heads outside that range become unannotated."""
        return self.onto(self.words[start:stop], range(len(self))[start:stop])


def joined(examples: Sequence[Example]) -> Example:
    """Concatenate sentences into one example, in which each keeps its own root."""
    words: list[str] = []
    tags: dict[str, list[Any]] = {layer: [] for example in examples for layer in example.tags}
    for example in examples:
        for layer, row in tags.items():
            values = example.layer(layer)
            if layer == "head":
                values = [head + len(words) if head else head for head in values]
            row += values
        words += example.words
    return Example(words, tags, examples[0].paragraph)


def check_tree(heads: Heads) -> None:
    """Raise `TreeError` for a head out of range, or a cycle. Several roots and blanks may occur."""
    for index, head in enumerate(heads):
        if head is not None and not (isinstance(head, _INTEGERS) and 0 <= head <= len(heads)):
            message = f"the head {head!r} is not 0 or the number of one of the {len(heads)} words."
            raise TreeError(message, index)
    # Walk up from each word. A walk that meets a word that it has marked itself is in a cycle.
    reached_from = [0] * (len(heads) + 1)
    for start in range(1, len(reached_from)):
        word = start
        while word and not reached_from[word]:
            reached_from[word] = start
            word = heads[word - 1] or 0
        if word and reached_from[word] == start:
            raise TreeError(f"the tree has a cycle: word {word} is its own ancestor.", word - 1)


def composed(word: str) -> str:
    """Return the word in Unicode NFC, so that an accent matches however it was encoded."""
    return unicodedata.normalize("NFC", word)
