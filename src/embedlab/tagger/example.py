"""A sentence and what is known about it."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

Tags = Sequence[str | None]
"""One layer of a sentence: a label for each word, or None where it is unannotated."""


@dataclass(frozen=True, slots=True)
class Example:
    """`tags` maps a layer's name to its tags. Entities, under `ner`, are in BIO.

    Any annotation with one value a word is a layer, and a sentence may lack any layer.
    """

    words: Sequence[str]
    tags: Mapping[str, Tags] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.words, str):
            raise TypeError("give a list of words, such as text.split(), not a string")
        # Copied, so that an augmenter cannot change the corpus that it is given.
        object.__setattr__(self, "words", tuple(self.words))
        object.__setattr__(self, "tags", {layer: tuple(tags) for layer, tags in self.tags.items()})
        for layer, tags in self.tags.items():
            if len(tags) != len(self.words):
                raise ValueError(f"{len(self.words)} words have {len(tags)} {layer} tags")
        for tag in dict.fromkeys(self.tags.get("ner", ())):
            if tag not in (None, "O") and not str(tag).startswith(("B-", "I-")):
                raise ValueError(f"the ner tag {tag!r} is not O, B-TYPE, I-TYPE or None")

    def __len__(self) -> int:
        return len(self.words)

    def layer(self, name: str) -> Tags:
        return self.tags.get(name) or (None,) * len(self)

    def has(self, layer: str) -> bool:
        """Whether any word is annotated for `layer`."""
        return any(self.tags.get(layer, ()))

    def part(self, start: int, stop: int) -> Self:
        tags = {layer: tags[start:stop] for layer, tags in self.tags.items()}
        return type(self)(self.words[start:stop], tags)


def composed(word: str) -> str:
    """The one spelling by which a word is known, whether it came composed or decomposed."""
    return unicodedata.normalize("NFC", word)
