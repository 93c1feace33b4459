"""Runs a tagger on annotated sentences and scores it, on gold words or from raw text."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from embedlab.jit.compiler import Floats
from embedlab.reporter import Metrics
from embedlab.tagger.data.example import Example, joined
from embedlab.tagger.data.formats.unmarked_entities import lacks_outside
from embedlab.tagger.data.overlap import untrained
from embedlab.tagger.data.tokens import Token, paragraphs, text_of, tokens_of
from embedlab.tagger.decoding.tags import Prediction
from embedlab.tagger.evaluation.passages import Passage, TaggedSentence
from embedlab.tagger.evaluation.scoring import Scores
from embedlab.tagger.segmenter.running_text import Splitter, sentences_in
from embedlab.tagger.settings import ScoreSettings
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

    Sentences that the tagger was trained on are left out. If there are any, the metrics under
    `with_trained/` are those of all the examples.

    With `raw`, start from the text of each paragraph, and score the boundaries too. Examples
    that have no raw text are still scored on their words. Entities that were annotated by offset
    are always found in the raw text, and are scored by their exact offsets.
    """
    return score_held_out(
        tagger, examples, raw=raw, ignore_punctuation=ignore_punctuation, boundaries=False
    )


def score_held_out(
    tagger: Tagger,
    examples: Sequence[Example],
    *,
    raw: bool,
    ignore_punctuation: bool,
    boundaries: bool,
) -> Scores:
    """Do what `evaluate` does. With `boundaries`, also score the segmenter without `raw`."""

    def score_part(part: Sequence[Example]) -> Scores:
        scores = score(tagger, part, raw=raw, ignore_punctuation=ignore_punctuation)
        if boundaries and tagger.segmenter and not raw:
            scores.tallies |= evaluate_boundaries(tagger.segmenter.split, part).tallies
        return scores

    if "ner" in tagger.labels and lacks_outside(examples):
        log.warning(
            "Entities are not scored: no word is tagged O, so no false entity could be counted. "
            "Tag the words outside entities as O, or prepare the corpus again."
        )
        examples = [_without_entities(example) for example in examples]
    held_out = untrained(examples, tagger.trained_hashes)
    scores = score_part(held_out)
    trained = len(examples) - len(held_out)
    if trained:
        log.info(
            f"The tagger was trained on {trained:,} of these {len(examples):,} sentences. "
            "Only the scores under with_trained/ include them."
        )
        scores.trained_sentences, scores.with_trained = trained, score_part(examples)
        scores.words_per_second = scores.with_trained.words_per_second
    return scores


def headline_scores(
    tagger: Tagger, examples: Sequence[Example], settings: ScoreSettings, *, raw: bool
) -> Metrics:
    """Return each layer's main score, and the segmenter's, on examples that are held out."""
    scores = score_held_out(
        tagger, examples, raw=raw, ignore_punctuation=settings.ignore_punctuation, boundaries=True
    )
    return scores.headline()


def score(
    tagger: Tagger, examples: Sequence[Example], *, raw: bool, ignore_punctuation: bool
) -> Scores:
    """Score all of `examples`, whether or not the tagger was trained on them."""
    tagger.annotate(".")  # This warm-up keeps the loading of kernels out of the timing.
    scores = Scores(ignore_punctuation, calibration=tagger.entity_calibration)
    by_offset, from_text, on_words = [], [], []
    for example in examples:
        if example.spans is not None and example.has("ner") and "ner" in tagger.labels:
            by_offset.append(example)
        elif raw and example.has("gap"):
            from_text.append(example)
        else:
            on_words.append(example)
    seconds = _score_on_words(tagger, on_words, scores)
    seconds += _score_from_text(tagger, from_text, scores)
    seconds += _score_by_offset(tagger, by_offset, scores)
    scores.words_per_second = sum(map(len, examples)) / seconds if examples else None
    return scores


def _score_on_words(tagger: Tagger, examples: Sequence[Example], scores: Scores) -> float:
    """Tag the examples' own words, add the result to `scores`, and return the tagger's seconds."""
    start = time.perf_counter()
    tagged = {
        index: _kept(predictions)
        for index, predictions in tagger.predict([(example.words, {}) for example in examples])
    }
    seconds, seen = time.perf_counter() - start, set(tagger.words)
    for index, example in enumerate(examples):
        tags, logits = tagged[index]
        scores.add(example, tags, seen)
        if logits is not None and example.has("ner"):
            passage, offsets = Passage.of([example], tagger.labels["ner"])
            passage.sentences.append(TaggedSentence(offsets, logits))
            scores.passages.append(passage)
    return seconds


def _score_from_text(tagger: Tagger, examples: Sequence[Example], scores: Scores) -> float:
    """Do the same from each paragraph's raw text, and score the boundaries too."""
    gold = list(_paragraphs_with_text(examples))
    passages = [Passage.of(each, tagger.labels.get("ner", ()))[0] for each in gold]
    found, seconds = _read(tagger, passages)
    seen = set(tagger.words)
    for paragraph, passage, sentences in zip(gold, passages, found, strict=True):
        gold_tokens = [tokens_of(example) for example in paragraph]
        matches = scores.add_boundaries(gold_tokens, [tokens for tokens, _ in sentences])
        predicted = joined([example for _, example in sentences]).tags if sentences else {}
        scores.add(joined(paragraph), predicted, seen, matches)
        if passage.labels and any(example.has("ner") for example in paragraph):
            scores.passages.append(passage)
    return seconds


def _score_by_offset(tagger: Tagger, examples: Sequence[Example], scores: Scores) -> float:
    """Do the same for documents that are annotated by offset, from their exact text.

    Their words were cut at the gold spans' edges, so tagging those would give the edges away.
    """
    documents = paragraphs(examples, math.inf)
    passages = [Passage.of(each, tagger.labels["ner"])[0] for each in documents]
    _, seconds = _read(tagger, passages)
    for passage in passages:
        scores.add_entities(passage.type_pairs())
        scores.passages.append(passage)
    return seconds


def _read(
    tagger: Tagger, passages: Sequence[Passage]
) -> tuple[list[list[tuple[list[Token], Example]]], float]:
    """Give the passages their logits. Return each one's tagged sentences, and the seconds."""
    start = time.perf_counter()
    texts = (passage.text for passage in passages)
    read = [(index, sentence, _kept(found)) for index, sentence, found in tagger.read(texts)]
    seconds = time.perf_counter() - start
    sentences: list[list[tuple[list[Token], Example]]] = [[] for _ in passages]
    for index, sentence, (tags, logits) in read:
        sentences[index].append((sentence.tokens, Example(sentence.words, tags)))
        if logits is not None:
            passages[index].sentences.append(TaggedSentence(sentence.offsets, logits))
    return sentences, seconds


def _kept(predictions: Mapping[str, Prediction]) -> tuple[dict[str, list[Any]], Floats | None]:
    """Return the tags by layer, and the entity logits. The other logits would fill the memory."""
    tags = {layer: prediction.tags for layer, prediction in predictions.items()}
    return tags, predictions["ner"].scores.copy() if "ner" in predictions else None


def evaluate_boundaries(split: Splitter, examples: Sequence[Example]) -> Scores:
    """Score the tokens, words and sentences that `split` finds, where there is raw text."""
    scores = Scores()
    for paragraph in _paragraphs_with_text(examples):
        gold = [tokens_of(example) for example in paragraph]
        scores.add_boundaries(gold, list(sentences_in(map(text_of, gold), split)))
    return scores


def _without_entities(example: Example) -> Example:
    return replace(
        example, tags={layer: tags for layer, tags in example.tags.items() if layer != "ner"}
    )


def _paragraphs_with_text(examples: Sequence[Example]) -> Iterator[list[Example]]:
    """Group the examples that have raw text into paragraphs."""
    return paragraphs((example for example in examples if example.has("gap")), math.inf)
