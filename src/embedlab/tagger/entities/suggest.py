"""Choose the documents that are most worth labelling next.

A document is worth what the tagger doubts in it, for each word that must be read. This is margin
sampling, as in Settles (2009), "Active Learning Literature Survey". A doubtful word counts for less
once a chosen document has it, so the choice does not ask the same question many times.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.reporter import SILENT, Reporter
from embedlab.tagger.data.example import Example
from embedlab.tagger.data.overlap import sentence_hashes
from embedlab.tagger.entities.entity import Entity
from embedlab.tagger.model.features import word_identity
from embedlab.tagger.trained import Tagger

_MIN_DOUBT = 0.01
_REPEAT_DISCOUNT = 0.3
_WORDS_TO_OPEN = 20
"""Opening a document costs as much as reading this many words, which keeps out tiny ones."""
_SHINGLE_WORDS = 3
_DUPLICATE_SHARE = 0.5
"""A document is a near-duplicate if over this share of it was already chosen or labelled."""


@dataclass(frozen=True)
class Suggestion:
    """A document to label."""

    index: int
    """Its position among the texts that were given."""
    text: str
    """Its text."""
    entities: list[Entity]
    """The entities that the tagger finds in it, for the annotator to correct."""
    words: int
    """Its length in words."""


@dataclass
class _Doubts:
    """How much the tagger doubts each word of one document."""

    by_word: dict[str, float] = field(default_factory=dict)
    words: int = 0
    labelled_words: int = 0

    def worth(self, asked: Counter[str]) -> float:
        total = sum(doubt * _REPEAT_DISCOUNT ** asked[word] for word, doubt in self.by_word.items())
        return total / (self.words + _WORDS_TO_OPEN)


def suggest(
    tagger: Tagger, texts: Iterable[str], count: int, *, reporter: Reporter = SILENT
) -> list[Suggestion]:
    """Return up to `count` of `texts`, the most worth labelling first.

    Near-duplicates of a chosen text, and texts of the tagger's gold corpus, are left out.
    """
    if "ner" not in tagger.labels:
        raise EmbedlabError("this tagger has no `ner` layer, so it has no entities to ask about.")
    if isinstance(texts, str):
        raise TypeError("give a list of texts, not a string")
    pool = list(texts)
    doubts = _measure_doubts(tagger, pool, reporter)
    chosen = [index for index, _ in zip(_best_first(pool, doubts), range(count), strict=False)]
    entities = tagger.entities_many(pool[index] for index in chosen)
    return [
        Suggestion(index, pool[index], found, doubts[index].words)
        for index, found in zip(chosen, entities, strict=True)
    ]


def _measure_doubts(tagger: Tagger, texts: list[str], reporter: Reporter) -> list[_Doubts]:
    doubts, labelled = [_Doubts() for _ in texts], set(tagger.labelled_hashes.tolist())
    for index, sentence, predictions in tagger.read(texts):
        document, words = doubts[index], sentence.words
        document.words += len(words)
        reporter.progress("reading", index + 1, len(texts))
        if int(sentence_hashes([Example(words)])[0]) in labelled:
            document.labelled_words += len(words)
            continue
        # This is 1 where the two best tags tie. Squaring hides the doubt that smoothing leaves.
        second, best = np.sort(predictions["ner"].scores, axis=1)[:, -2:].T
        ties = (1 - np.tanh((best - second) / 2)) ** 2
        for position in np.flatnonzero(ties > _MIN_DOUBT).tolist():
            word = word_identity(words[position])
            document.by_word[word] = max(document.by_word.get(word, 0), float(ties[position]))
    return doubts


def _best_first(texts: list[str], doubts: list[_Doubts]) -> Iterator[int]:
    """Yield the documents greedily. Worth only falls, so just the best one needs recomputing."""
    asked, seen = Counter[str](), set[int]()
    heap = [
        (-each.worth(asked), index)
        for index, each in enumerate(doubts)
        if each.labelled_words < _DUPLICATE_SHARE * each.words
    ]
    heapq.heapify(heap)
    while heap:
        promised, index = heapq.heappop(heap)
        if (worth := doubts[index].worth(asked)) < -promised:
            heapq.heappush(heap, (-worth, index))
            continue
        shingles = _shingles(texts[index])
        if len(shingles & seen) <= _DUPLICATE_SHARE * len(shingles):
            seen |= shingles
            asked.update(doubts[index].by_word.keys())
            yield index


def _shingles(text: str) -> set[int]:
    """Return a hash of each run of a few words, ignoring case, punctuation and what digits say."""
    words = re.findall(r"\w+", re.sub(r"\d+", "0", word_identity(text)))
    starts = range(max(len(words) - _SHINGLE_WORDS + 1, 1))
    return {hash(tuple(words[start : start + _SHINGLE_WORDS])) for start in starts}
