"""Recognises the sentences that a tagger was trained on, so that evaluation can leave them out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from embedlab.io.splits import content_hashes
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.example import Example, composed
from embedlab.tagger.data.tokens import unspaced

_RUN = 24
"""Sentences overlap if a third of their runs of this many characters are shared, or if one of
at least this length is inside the other."""


def sentence_hashes(examples: Iterable[Example]) -> NDArray[np.uint64]:
    """Hash each sentence's characters, so that case, tokenisation and tags make no difference."""
    return content_hashes(map(_characters, examples), 0)


def labelled_in(corpus: Corpus) -> NDArray[np.uint64]:
    """Return the hashes of the sentences, of any split, whose entities are annotated."""
    examples = (*corpus.train, *corpus.dev, *corpus.test)
    return sentence_hashes(example for example in examples if example.has("ner"))


def _characters(example: Example) -> str:
    return composed(unspaced("".join(example.words))).lower()


def untrained(examples: Sequence[Example], trained_hashes: NDArray[np.uint64]) -> list[Example]:
    """Return the examples whose hashes are not among `trained_hashes`."""
    # The earliest stored taggers hold hashes of the exact words.
    exact = content_hashes((composed("\t".join(example.words)) for example in examples), 0)
    trained = np.isin(sentence_hashes(examples), trained_hashes) | np.isin(exact, trained_hashes)
    return list(compress(examples, ~trained))


def overlapping(examples: Sequence[Example], others: Sequence[Example]) -> NDArray[np.bool_]:
    """Mark the `examples` that `others` have too, even if their sentences were split elsewhere."""
    by_opening = defaultdict(list)
    for other in map(_characters, others):
        by_opening[other[:_RUN]].append(other)
    text = "".join(map(_characters, others))
    runs = {hash(text[start : start + _RUN]) for start in range(len(text) - _RUN + 1)}
    found = np.isin(sentence_hashes(examples), sentence_hashes(others))
    for index, own in enumerate(map(_characters, examples)):
        starts = range(0, len(own) - _RUN + 1, _RUN // 4)
        shared = sum(hash(own[start : start + _RUN]) in runs for start in starts)
        holds_one = any(
            own.startswith(other, start)
            for start in range(len(own) - _RUN + 1)
            for other in by_opening.get(own[start : start + _RUN], ())
        )
        found[index] |= 3 * shared > len(starts) or holds_one
    return found
