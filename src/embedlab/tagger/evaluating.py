"""Scoring a tagger, on gold words or from raw text."""

import logging
import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from embedlab.tagger.example import Example, joined, sentence_hashes
from embedlab.tagger.running_text import Splitter, sentences_in
from embedlab.tagger.scoring import Scores
from embedlab.tagger.settings import TAGS_OF_LAYER
from embedlab.tagger.tokens import paragraphs, text_of, tokens_of
from embedlab.tagger.trained import Tagger

log = logging.getLogger(__name__)


def evaluate(
    tagger: Tagger,
    examples: Sequence[Example],
    *,
    raw: bool = False,
    ignore_punctuation: bool = False,
) -> Scores:
    """Tag the examples' words, and score the layers that both have.

    With `raw`, start from the text of each paragraph, and score the boundaries too. Examples
    that have no raw text are still scored on their words.
    """
    # A few sentences, such as "Thanks", are in every split.
    if (met := int(np.isin(sentence_hashes(examples), tagger.learnt).sum())) > len(examples) / 4:
        log.warning(f"The tagger was trained on {met:,} of the {len(examples):,} sentences scored.")
    tagger.annotate(".")  # loading the kernels is no part of the speed
    scores, seen = Scores(ignore_punctuation), set(tagger.words)
    on_words = [example for example in examples if not (raw and example.has("gap"))]
    groups = list(_with_text(examples)) if raw else []
    texts = [text_of(tokens_of(joined(group))) for group in groups]
    start = time.perf_counter()
    tagged = tagger.tag_many(example.words for example in on_words)
    annotated = [tagger.annotate(text) for text in texts]
    seconds = time.perf_counter() - start
    for example, tags in zip(on_words, tagged, strict=True):
        scores.add(example, tags, seen)
    for group, found in zip(groups, annotated, strict=True):
        matches = scores.add_boundaries([*map(tokens_of, group)], [*map(tokens_of, found)])
        layers = joined(found).tags if found else {}
        predicted = {n: row for n, row in layers.items() if n not in TAGS_OF_LAYER["segments"]}
        scores.add(joined(group), predicted, seen, matches)
    scores.words_per_second = sum(map(len, examples)) / seconds if examples else None
    return scores


def evaluate_boundaries(split: Splitter, examples: Sequence[Example]) -> Scores:
    """On those of the examples that have raw text."""
    scores = Scores()
    for group in _with_text(examples):
        gold = [*map(tokens_of, group)]
        scores.add_boundaries(gold, list(sentences_in(map(text_of, gold), split)))
    return scores


def _with_text(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """The paragraphs of the examples that have raw text."""
    return paragraphs((example for example in examples if example.has("gap")), math.inf)
