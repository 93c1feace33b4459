"""Split a whole text into sentences, and find where in it each word stands.

Texts that are annotated by offset are split here, and so is new text, so both are split alike.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from embedlab.tagger.data.tokens import Token
from embedlab.tagger.segmenter.running_text import Splitter, sentences_in

Offsets = list[tuple[int, int]]
"""The start and the end of each word of a sentence, in code points of the whole text."""

_BLANK_LINE = re.compile(r"(?>\r\n?|\n)[^\S\r\n]*[\r\n]\s*")


class Located(NamedTuple):
    """A sentence of a text."""

    tokens: list[Token]
    offsets: Offsets
    paragraph: int

    @property
    def words(self) -> list[str]:
        return [word for token in self.tokens for word in token.words]


def located_sentences(text: str, split: Splitter) -> Iterator[Located]:
    """Yield the sentences that `split` finds in each paragraph. A blank line ends a paragraph."""
    position = 0
    for number, paragraph in enumerate(_BLANK_LINE.split(text.strip())):
        for tokens in sentences_in([paragraph], split):
            offsets = word_offsets(text, tokens, position)
            position = offsets[-1][1]
            yield Located(tokens, offsets, number)


def word_offsets(text: str, tokens: Iterable[Token], position: int = 0) -> Offsets:
    """Return where the words of `tokens` stand in `text`, from `position` on.

    The words of a contraction, such as `de le` in `du`, each get the whole token.
    """
    offsets: Offsets = []
    for token in tokens:
        start = text.index(token.form, position)
        position = start + len(token.form)
        if token.form == "".join(token.words):
            offsets += pairwise(accumulate(map(len, token.words), initial=start))
        else:
            offsets += [(start, position)] * len(token.words)
    return offsets
