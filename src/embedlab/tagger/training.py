"""Training a tagger."""

import logging
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from embedlab.core.errors import EmbedlabError
from embedlab.core.fitting import Schedule, Work, fit
from embedlab.core.jit import match_threads
from embedlab.core.reporter import SILENT, Metrics, Reporter, prefixed
from embedlab.core.vectors import Vectors
from embedlab.tagger.augmenting import augmented
from embedlab.tagger.batches import Compounding, epoch_batches
from embedlab.tagger.corpus import Corpus
from embedlab.tagger.encoding import Encoded
from embedlab.tagger.entities import bio_labels, spans
from embedlab.tagger.example import Example, composed
from embedlab.tagger.features import Features, Lexicon, count_features
from embedlab.tagger.pretrained import Pretrained
from embedlab.tagger.scoring import evaluate
from embedlab.tagger.settings import LAYERS, TrainSettings
from embedlab.tagger.stepping import Stepper
from embedlab.tagger.trained import Tagger

log = logging.getLogger(__name__)

PIECE_WORDS = 200
"""A longer sentence is learnt in pieces, which bounds the memory of a batch."""
MAX_LABELS = 10_000
MIN_EPOCHS, MAX_EPOCHS, MIN_SENTENCES_SHOWN = 12, 40, 4_000


def train(
    corpus: Corpus,
    settings: TrainSettings | None = None,
    *,
    vectors: Vectors | None = None,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
) -> Tagger:
    """Train, and return the weights of the epoch with the best mean of the layers' dev scores.

    `vectors` are pretrained word vectors of any width. The tagger keeps what it needs of them.
    With `checkpoints`, a folder for this training alone, a training that was stopped carries on.
    """
    settings = resolve(settings or TrainSettings(), corpus)
    assert settings.layers and settings.epochs
    match_threads()
    schedule = Schedule(
        epochs=settings.epochs,
        patience=settings.patience,
        max_seconds=settings.max_seconds,
        checkpoint_seconds=settings.checkpoint_seconds,
    )
    pretrained = Pretrained(vectors) if vectors else None
    trainee = _Trainee(corpus, settings.layers, settings.epochs, settings, pretrained)
    metrics = fit(trainee, schedule, reporter, checkpoints) | trainee.coverage
    trained = trainee.tagger_now(pretrained.lexicon if pretrained else None)
    return replace(
        trained, table=trained.table.cpu(), network=trained.network.cpu(), metrics=metrics
    )


def resolve(settings: TrainSettings, corpus: Corpus) -> TrainSettings:
    """`settings` with its blanks filled from the corpus."""
    present = [layer for layer in LAYERS if any(example.has(layer) for example in corpus.train)]
    if not present:
        raise EmbedlabError("the training set has no tags. For a column file, check `columns`.")
    for layer in settings.layers or ():
        if layer not in present:
            message = f"`layers` names {layer}, but the training set has only {', '.join(present)}."
            raise EmbedlabError(message)
    layers = settings.layers or present
    sentences = len(_pieces(corpus.train, layers))
    epochs = min(max(MIN_SENTENCES_SHOWN // sentences, MIN_EPOCHS), MAX_EPOCHS)
    return settings.model_copy(update={"layers": layers, "epochs": settings.epochs or epochs})


class _Trainee:
    unit = "words"

    def __init__(
        self,
        corpus: Corpus,
        layers: Sequence[str],
        epochs: int,
        settings: TrainSettings,
        pretrained: Pretrained | None,
    ) -> None:
        self._settings, self._epochs, self._pretrained = settings, epochs, pretrained
        self._examples = _pieces(corpus.train, layers)
        self._dev = _scorable(corpus.dev, layers)
        self.examples_per_epoch = sum(map(len, self._examples))
        labels = {layer: _labels(self._examples, layer) for layer in layers}
        words = _count_words(self._examples)
        # The spellings that augmenters bring in need rows of their own.
        counts = count_features(words | _count_words(self._augmented(0)))
        sizes = [*map(len, labels.values())]
        self._stepper = Stepper(list(counts.values()), sizes, settings, pretrained)
        self.coverage = _coverage(words, pretrained.lexicon) if pretrained else {}
        # Projecting millions of vectors after each epoch would take longer than the epoch.
        self._dev_lexicon = (
            Lexicon(pretrained.found(_count_words(self._dev))) if pretrained else None
        )
        by_frequency = [word for word, _ in words.most_common()]
        self._tagger = Tagger(
            labels,
            by_frequency,
            {layer: _usual_tags(by_frequency, self._examples, layer) for layer in layers},
            Features(counts, pretrained.lexicon if pretrained else None),
            self._stepper.table.weights,
            self._stepper.network,
            settings.model_dump(mode="json", include=set(TrainSettings.model_fields)),
        )
        self._cached = None if settings.augment else self._encode(self._examples)
        self._size_at = Compounding(
            settings.min_batch_size, settings.max_batch_size, settings.batch_accel
        )
        self._steps = torch.zeros((), dtype=torch.int64)

    def train_epoch(self, epoch: int) -> Generator[Work, None, None]:
        encoded = self._cached or self._encode(self._augmented(epoch))
        rng = np.random.default_rng([self._settings.seed, epoch])
        sentences, done = len(encoded.lengths), 0
        mean_length = len(encoded.labels) / sentences
        for indices in epoch_batches(encoded.lengths, self._size_at, int(self._steps), rng):
            batch = encoded.select(indices)
            # Not a mean over the batch, which would favour the words of short sentences.
            weight = 1 / (mean_length * self._size_at(int(self._steps)))
            pace = 1 - (epoch - 1 + done / sentences) / self._epochs
            loss = self._stepper.step(batch, weight, pace, rng)
            self._steps += 1
            done += len(indices)
            yield Work(loss, len(batch.labels))

    def validate(self) -> tuple[float | None, Metrics]:
        point: Metrics = {"train/batch_size": self._size_at(int(self._steps) - 1)}
        if not self._dev:
            return None, point
        scores = evaluate(self.tagger_now(self._dev_lexicon), self._dev).headline()
        return fmean(scores.values()), prefixed("dev", scores) | point

    def tagger_now(self, lexicon: Lexicon | None) -> Tagger:
        """A tagger with the present weights, and the pretrained vectors of `lexicon`'s words."""
        tagger = self._tagger
        if not (self._pretrained and lexicon):
            return replace(tagger)  # a copy reads the weights anew
        rows = self._pretrained.projected(lexicon.words, self._stepper.projection)
        features = Features(tagger.features.names, lexicon)
        return replace(tagger, features=features, table=torch.cat([tagger.table.cpu(), rows]))

    def weights(self) -> Mapping[str, Tensor]:
        return self._stepper.weights()

    def state(self) -> Mapping[str, Tensor]:
        return {"steps": self._steps, **self._stepper.state()}

    def _augmented(self, epoch: int) -> list[Example]:
        names, seed = self._settings.augment, self._settings.seed
        return augmented(self._examples, names, f"{seed} {epoch}") if names else []

    def _encode(self, examples: Sequence[Example]) -> Encoded:
        return Encoded.of(examples, self._tagger.features, self._tagger.labels)


def _pieces(examples: Iterable[Example], layers: Sequence[str]) -> list[Example]:
    """What there is to learn from: sentences, or parts of long ones, that have some tag."""
    pieces = (
        example if len(example) <= PIECE_WORDS else example.part(start, start + PIECE_WORDS)
        for example in examples
        for start in range(0, len(example), PIECE_WORDS)
    )
    return [piece for piece in pieces if any(map(piece.has, layers))]


def _scorable(dev: Sequence[Example], layers: Sequence[str]) -> list[Example]:
    """The dev examples, with only the layers whose score can tell two epochs apart."""
    if not any(spans(example.layer("ner")) for example in dev):
        layers = [layer for layer in layers if layer != "ner"]  # F1 would always be 0
    kept = [
        Example(e.words, {layer: e.tags[layer] for layer in filter(e.has, layers)}) for e in dev
    ]
    if not (kept := [example for example in kept if example.tags]):
        log.warning("There are no dev tags to score, so the last epoch's weights are kept.")
    return kept


def _count_words(examples: Iterable[Example]) -> Counter[str]:
    return Counter(composed(word) for example in examples for word in example.words)


def _usual_tags(words: Sequence[str], examples: Sequence[Example], layer: str) -> list[str | None]:
    """The most frequent tag of each of `words`. Of several, the one that it had first."""
    pairs = Counter(
        chain.from_iterable(zip(e.words, e.layer(layer), strict=True) for e in examples)
    )
    counts: Counter[tuple[str, str]] = Counter()
    for (word, tag), count in pairs.items():
        if tag:
            counts[composed(word), tag] += count
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    return [*map(usual.get, words)]


def _coverage(words: Counter[str], lexicon: Lexicon) -> Metrics:
    if not (covered := sum(count for word, count in words.items() if lexicon.id(word))):
        message = f"no training word is in `vectors`, whose labels begin {lexicon.words[:3]}."
        raise EmbedlabError(message)
    return {"train/vectors_coverage": covered / words.total()}


def _labels(examples: Iterable[Example], layer: str) -> list[str]:
    labels = sorted({tag for example in examples for tag in example.layer(layer) if tag})
    if len(labels) > MAX_LABELS:
        raise EmbedlabError(
            f"{layer} has {len(labels):,} labels, over the limit of {MAX_LABELS:,}. "
            "Check `columns`, or leave it out of `layers`."
        )
    return bio_labels(labels) if layer == "ner" else labels
