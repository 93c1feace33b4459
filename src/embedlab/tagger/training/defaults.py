"""Fills in the training settings whose defaults depend on the corpus, or on what it starts from."""

from collections.abc import Iterable, Iterator
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.settings import two_digits
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.example import Example
from embedlab.tagger.data.formats.unmarked_entities import lacks_outside
from embedlab.tagger.segmenter import plain_rule
from embedlab.tagger.segmenter.locating import located_sentences
from embedlab.tagger.settings import LAYERS, TAG_LAYERS, TAGS_OF_LAYER, Layer, TrainSettings
from embedlab.tagger.training.start import Start

TAGGING_EPOCHS, PARSING_EPOCHS = 12, 15
MAX_EPOCHS, MIN_SENTENCES_SHOWN = 40, 4_000
PARSING_DEPTH = 3
CHUNK_WORDS = 200
"""A longer sentence is trained on in chunks, which bounds the memory of a batch."""
RESOLVED_SETTINGS = (
    *("layers", "epochs", "depth", "dim", "dropout", "max_batch_size", "learning_rate"),
    *("feature_learning_rate", "encoder_learning_rate", "frozen_layers"),
)
"""`resolve` may choose these, so a run logs them afterwards."""
_WITH_ENCODER = {
    "dim": 128,
    "depth": 1,
    "dropout": 0.15,
    "max_batch_size": 16,
    "learning_rate": 0.002,
    "feature_learning_rate": 0.02,
}
_MAX_ENCODER_EPOCHS = 15
_WARM_START_RATE = 0.5
_MAX_CUT_SPANS = 0.05
"""If more spans than this start or end inside the plain rule's words, a segmenter is learnt."""


def resolve(settings: TrainSettings, corpus: Corpus, start: Start) -> TrainSettings:
    """Return `settings` with a value for each that was left out, checked against the corpus."""
    layers = _resolve_layers(settings.layers, corpus, start)
    sentences = sum(is_annotated(chunk, layers) for chunk in chunks(corpus.train))
    if start.transformer:
        chosen = _encoder_recipe(start.transformer.network.config, layers, sentences)
    elif "parse" in layers:
        chosen = {"epochs": epochs_for(sentences, PARSING_EPOCHS), "depth": PARSING_DEPTH}
    else:
        chosen = {"epochs": epochs_for(sentences, TAGGING_EPOCHS), "depth": 1}
    given = set(settings.given())
    if not start.transformer and (unusable := given & {"encoder_learning_rate", "frozen_layers"}):
        raise EmbedlabError(f"`{min(unusable)}` applies only with an `encoder`.")
    if start.earlier:
        for key in ("learning_rate", "feature_learning_rate", "encoder_learning_rate"):
            if rate := chosen.get(key, getattr(settings, key)):
                chosen[key] = _WARM_START_RATE * rate
        for key in ("dim", "depth"):
            chosen[key] = start.earlier.settings[key]
            if key in given and getattr(settings, key) != chosen[key]:
                raise EmbedlabError(f"`init_from` has `{key}: {chosen[key]}`. Leave `{key}` out.")
    chosen = {key: value for key, value in chosen.items() if key not in given}
    if "max_batch_size" in chosen:
        chosen["max_batch_size"] = max(chosen["max_batch_size"], settings.min_batch_size)
    return settings.model_copy(update=chosen | {"layers": layers})


def _encoder_recipe(config: Any, layers: list[Layer], sentences: int) -> dict[str, Any]:
    """Return the defaults for fine-tuning. A larger encoder learns sooner, and at a lower rate."""
    least, sentences_shown = (3, 14_000) if config.hidden_size < 512 else (2, 10_000)
    epochs = min(max(round(sentences_shown / sentences), least), _MAX_ENCODER_EPOCHS)
    rate = 1e-4 * (768 / config.hidden_size) * (6 / config.num_hidden_layers) ** 0.5
    return _WITH_ENCODER | {
        "epochs": max(epochs, 2 * least) if "parse" in layers else epochs,
        "encoder_learning_rate": two_digits(rate),
        "frozen_layers": config.num_hidden_layers // 3,
    }


def epochs_for(sentences: int, at_least: int) -> int:
    """Return the default number of epochs. A small corpus gets more, so as to have enough steps."""
    return min(max(MIN_SENTENCES_SHOWN // sentences, at_least), MAX_EPOCHS)


def is_annotated(example: Example, layers: Iterable[str]) -> bool:
    """Return whether any of `layers` can be learnt from `example`."""
    return any(example.has(TAGS_OF_LAYER[layer][0]) for layer in layers)


def chunks(examples: Iterable[Example]) -> Iterator[Example]:
    """Yield the examples, with each long one cut into chunks of `CHUNK_WORDS`."""
    for example in examples:
        is_short = len(example) <= CHUNK_WORDS
        for start in range(0, len(example), CHUNK_WORDS):
            yield example if is_short else example.part(start, start + CHUNK_WORDS)


def _resolve_layers(requested: list[Layer] | None, corpus: Corpus, start: Start) -> list[Layer]:
    present = [
        layer for layer in LAYERS if any(is_annotated(example, [layer]) for example in corpus.train)
    ]
    wanted: set[str] = {layer for layer in present if layer in TAG_LAYERS}
    if start.earlier:
        wanted.update(start.earlier.settings["layers"])
    if start.segmenter:
        present.append("segments")
    elif not requested and _spans_cut_words(corpus):
        wanted.add("segments")
    layers = requested or [layer for layer in LAYERS if layer in wanted]
    if not layers:
        hint = "For a column file, check `columns`."
        if present:
            hint = f"Name any of {', '.join(present)} in `layers`."
        raise EmbedlabError(f"the training set has no tags. {hint}")
    for layer in layers:
        if layer not in present:
            has = f"only {', '.join(present)}" if present else "no tags"
            hint = " Raw text comes from `# text` or SpaceAfter=No." if layer == "segments" else ""
            if not requested:
                hint = " Add data that has it, or list the layers to keep in `layers`."
            source = "`layers` names" if requested else "`init_from` has"
            raise EmbedlabError(f"{source} {layer}, but the training set has {has}.{hint}")
    if "ner" in layers and lacks_outside(corpus.train):
        raise EmbedlabError(
            "no training word is tagged O, so the tagger would call every word an entity. Tag the "
            "words outside entities as O, or prepare the corpus with `unmarked_entities` set to "
            "outside, or leave ner out of `layers`."
        )
    return layers


def _spans_cut_words(corpus: Corpus) -> bool:
    """Return whether the plain rule could not find many of the entities, as in Chinese."""
    total = cut = 0
    for example in corpus.train[:: 1 + len(corpus.train) // 2000]:
        if example.spans and example.text:
            sentences = located_sentences(example.text, plain_rule.split)
            edges = {edge for sentence in sentences for word in sentence.offsets for edge in word}
            total += len(example.spans)
            cut += sum(not {span.start, span.end} <= edges for span in example.spans)
    return cut > _MAX_CUT_SPANS * total
