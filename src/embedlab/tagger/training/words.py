"""Trains the word layers (tags, entities, lemmas and trees), and assembles the `Tagger`."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import torch

from embedlab.errors import EmbedlabError
from embedlab.reporter import Metrics
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.entities import bio_labels, spans
from embedlab.tagger.data.example import Example, joined
from embedlab.tagger.data.formats.unmarked_entities import lacks_outside
from embedlab.tagger.data.tokens import paragraphs, text_of, tokens_of
from embedlab.tagger.data.vocabulary import count_words, vocabulary_of
from embedlab.tagger.decoding.edit_rules import common_rules
from embedlab.tagger.decoding.lemmatiser import Lemmatiser
from embedlab.tagger.decoding.trees import relation_labels
from embedlab.tagger.evaluation.alignment import with_gold_tags
from embedlab.tagger.evaluation.evaluate import score
from embedlab.tagger.evaluation.scoring import Scores
from embedlab.tagger.model.features import SLOTS, Features, Lexicon, count_features
from embedlab.tagger.model.pretrained import Pretrained
from embedlab.tagger.segmenter.model import splitter
from embedlab.tagger.segmenter.running_text import sentences_in
from embedlab.tagger.settings import TAGS_OF_LAYER, TrainSettings
from embedlab.tagger.trained import Tagger
from embedlab.tagger.training import warm_start
from embedlab.tagger.training.augmenters import augmented
from embedlab.tagger.training.calibrate import calibrate
from embedlab.tagger.training.defaults import CHUNK_WORDS, chunks
from embedlab.tagger.training.encoding import Encoded
from embedlab.tagger.training.start import Start
from embedlab.tagger.training.step import Trainer

log = logging.getLogger(__name__)

MAX_LABELS = 10_000

_UNSAVED = {"device", "checkpoint_seconds"}
"""These settings describe the machine, so they are not stored with the model."""


class WordTrainer(Trainer):
    """Trains every layer in `settings.layers` except `segments`, on one shared network.

    The tagger keeps the segmenter and the hashes of the training sentences that `start` has.
    """

    unit = "words"

    def __init__(
        self,
        corpus: Corpus,
        settings: TrainSettings,
        start: Start,
    ) -> None:
        assert settings.layers
        self.settings, self._segmenter = settings, start.segmenter
        earlier, pretrained = start.earlier, Pretrained(start.vectors) if start.vectors else None
        layers = [layer for layer in settings.layers if layer != "segments"]
        self._tag_keys = [key for layer in layers for key in TAGS_OF_LAYER[layer]]
        """The keys of `Example.tags` that are learnt."""
        self._gold = [example for example in corpus.train if self._has_tags(example)]
        self._dev = _scorable(corpus.dev, self._tag_keys)
        self._dev_from_text = starts_from_text(settings, corpus.dev)
        labels = {key: _labels(self._gold, key) for key in self._tag_keys if key != "head"}
        if earlier:
            labels = warm_start.merged_labels(earlier, labels)

        word_counts = count_words(self._gold)
        self._epoch_zero = self._examples(0)
        self.examples_per_epoch = sum(map(len, self._epoch_zero))
        # The spellings that augmenters and the segmenter bring in need rows of their own.
        spellings = word_counts | count_words(self._epoch_zero)
        feature_counts = Counter(dict.fromkeys(earlier.features.names if earlier else (), 1))
        feature_counts.update(count_features(spellings))
        counts = list(feature_counts.values())
        super().__init__(settings, labels, counts, SLOTS, pretrained, start.transformer)

        self.vector_coverage: Metrics = {}
        """The metric for the share of training words that have a pretrained vector."""
        self._lexicon = self._dev_lexicon = None
        if pretrained:
            self._lexicon = pretrained.lexicon
            self.vector_coverage = _coverage(word_counts, pretrained.lexicon)
            # Projecting millions of vectors after each epoch would take longer than the epoch.
            self._dev_lexicon = Lexicon(pretrained.labels_for(count_words(self._dev)))

        tag_layers = [layer for layer in labels if layer != "lemma"]
        known = vocabulary_of(self._gold, tag_layers)
        seen = [
            *corpus.train,
            *corpus.dev,
            *self._epoch_zero,
            Example(earlier.words if earlier else ()),
        ]
        unseen = vocabulary_of(corpus.test, tag_layers, without=seen)
        lemmatiser = Lemmatiser.from_examples(self._gold, labels) if "lemma" in labels else None
        if earlier:
            known = warm_start.merged_vocabulary(earlier, known)
        if earlier and earlier.lemmatiser and lemmatiser:
            lemmatiser = warm_start.merged_lemmatiser(earlier.lemmatiser, lemmatiser)
        saved = settings.model_dump(mode="json", include=set(TrainSettings.model_fields) - _UNSAVED)
        if start.transformer:
            saved["encoder"] = start.transformer.files.name  # An output holds no path.
        # This tagger shares the live weights, so it follows the training.
        self._tagger = Tagger(
            labels=labels,
            words=known.words,
            word_tags=known.tags,
            lemmatiser=lemmatiser,
            trained_hashes=start.trained_hashes,
            labelled_hashes=start.labelled_hashes,
            features=Features(feature_counts, self._lexicon),
            table=self.table.weights,
            network=self.network,
            segmenter=start.segmenter,
            settings=saved,
            unseen=unseen if labels and unseen.words else None,
            encoder=self.fine_tuning.encoder if self.fine_tuning else None,
        )
        if earlier:
            warm_start.copy_weights(earlier, self._tagger, spellings)
        if earlier and pretrained:  # These vectors are already projected.
            self.projection.detach().copy_(pretrained.identity())
        if layers and not self._dev:
            log.warning("There are no dev tags to score, so the last epoch's weights are kept.")

    def encode(self, epoch: int) -> Encoded:
        examples = self._epoch_zero if epoch == 0 else self._examples(epoch)
        if not examples:
            raise EmbedlabError("no tagged word is left after augmenting and tokenising the text.")
        return Encoded.of(examples, self._tagger.features, self._tagger.labels)

    def dev_scores(self) -> Metrics:
        return self._score_dev().headline(boundaries=False)

    def _score_dev(self) -> Scores:
        return score(
            self._current_tagger(self._dev_lexicon),
            self._dev,
            raw=self._dev_from_text,
            ignore_punctuation=self.settings.ignore_punctuation,
        )

    def final_tagger(self, metrics: Metrics) -> Tagger:
        """Return the trained tagger on the CPU, calibrated, with pretrained vectors projected."""
        has_entities = any(example.has("ner") for example in self._dev)
        calibration = calibrate(self._score_dev().passages if has_entities else [])
        tagger = self._current_tagger(self._lexicon)
        return replace(
            tagger,
            table=tagger.table.cpu(),
            network=tagger.network.cpu(),
            encoder=tagger.encoder.cpu() if tagger.encoder else None,
            entity_calibration=calibration,
            metrics=metrics,
        )

    def _has_tags(self, example: Example) -> bool:
        return any(example.has(key) for key in self._tag_keys)

    def _examples(self, epoch: int) -> list[Example]:
        """Return an epoch's sentences: augmented, tokenised again if asked for, and chunked."""
        examples = augmented(self._gold, self.settings.augment, f"{self.settings.seed} {epoch}")
        if not self.settings.gold_preproc:
            examples = list(self._retokenise(examples))
        return [chunk for chunk in chunks(examples) if self._has_tags(chunk)]

    def _retokenise(self, examples: Sequence[Example]) -> Iterator[Example]:
        """Yield the model's own split of the text, with gold tags on the words that align."""
        for paragraph in paragraphs(examples, CHUNK_WORDS):
            merged = joined(paragraph)
            if merged.has("gap"):
                text = text_of(tokens_of(merged))
                predicted = list(sentences_in([text], splitter(self._segmenter)))
                yield from with_gold_tags(predicted, paragraph)
            else:
                yield merged

    def _current_tagger(self, lexicon: Lexicon | None) -> Tagger:
        """Return a tagger with the current weights, and the pretrained vectors of `lexicon`."""
        tagger = self._tagger
        if not (self.pretrained and lexicon):
            return replace(tagger)  # A tagger caches its compiled weights, and a copy does not.
        rows = self.pretrained.projected(lexicon.words, self.projection)
        features = Features(tagger.features.names, lexicon)
        return replace(tagger, features=features, table=torch.cat([tagger.table.cpu(), rows]))


def starts_from_text(settings: TrainSettings, examples: Iterable[Example]) -> bool:
    """Return whether a training with `settings` is scored on the raw text of `examples`."""
    return not settings.gold_preproc and any(example.has("gap") for example in examples)


def _scorable(dev: Sequence[Example], layers: Sequence[str]) -> list[Example]:
    """Return the dev examples, with only the layers whose score can tell two epochs apart."""
    if not any(spans(example.layer("ner")) for example in dev) or lacks_outside(dev):
        # F1 would always be 0, or would count no false entity.
        layers = [layer for layer in layers if layer != "ner"]
    kept = [*layers, *TAGS_OF_LAYER["segments"]]
    return [
        replace(example, tags={layer: example.tags[layer] for layer in filter(example.has, kept)})
        for example in dev
        if any(map(example.has, layers))
    ]


def _coverage(words: Counter[str], lexicon: Lexicon) -> Metrics:
    """Return the share of the running `words` that have a pretrained vector, as a metric."""
    covered = sum(count for word, count in words.items() if lexicon.id(word))
    if covered == 0:
        message = f"no training word is in `vectors`, whose labels begin {lexicon.words[:3]}."
        raise EmbedlabError(message)
    return {"train/vectors_coverage": covered / words.total()}


def _labels(examples: Sequence[Example], layer: str) -> list[str]:
    """Return the labels to learn for `layer`, in the order of the network's logits."""
    if layer == "lemma":
        return common_rules(examples)
    labels = sorted({tag for example in examples for tag in example.layer(layer) if tag})
    if len(labels) > MAX_LABELS:
        raise EmbedlabError(
            f"{layer} has {len(labels):,} labels, over the limit of {MAX_LABELS:,}. "
            "Check `columns`, or leave it out of `layers`."
        )
    if layer == "deprel":
        return relation_labels(examples)
    return bio_labels(labels) if layer == "ner" else labels
