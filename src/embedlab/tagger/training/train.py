"""The entry point of training. It trains the segmenter first, and then the word layers.

The word layers are those that label words: tags, entities, lemmas and trees. They share one
network. The segmenter has a smaller network of its own. Both train with the step in `step.py`.
"""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import match_threads
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.numeric.precision import float32_by_default
from embedlab.reporter import SILENT, Metrics, Reporter, prefixed
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.overlap import labelled_in, sentence_hashes, untrained
from embedlab.tagger.model.features import count_features
from embedlab.tagger.settings import TrainSettings
from embedlab.tagger.trained import Tagger
from embedlab.tagger.training.defaults import is_annotated, resolve
from embedlab.tagger.training.segments import SegmenterReporter, SegmenterTrainer
from embedlab.tagger.training.start import Start
from embedlab.tagger.training.words import WordTrainer

SEGMENTER_SHARE = 0.2
"""The share of `max_seconds` that the segmenter gets, if word layers are trained too."""


def train(
    corpus: Corpus,
    settings: TrainSettings | None = None,
    *,
    vectors: Vectors | None = None,
    init_from: Tagger | None = None,
    reporter: Reporter = SILENT,
    checkpoints: str | os.PathLike[str] | None = None,
) -> Tagger:
    """Train a tagger, and return it with the weights of the epoch with the best mean dev score.

    `vectors` are pretrained word vectors of any width. The tagger keeps what it needs of them.
    `init_from` gives a warm start: training goes on from that tagger, and may add words and labels.
    `checkpoints` is a folder for this training alone. If the training is stopped, the same call
    resumes from there.
    """
    settings = settings or TrainSettings()
    start = Start.of(settings, vectors, init_from)
    folder = None if checkpoints is None else Path(checkpoints)
    return train_resolved(corpus, resolve(settings, corpus, start), start, reporter, folder)


@float32_by_default()
def train_resolved(
    corpus: Corpus,
    settings: TrainSettings,
    start: Start,
    reporter: Reporter,
    checkpoints: Path | None,
) -> Tagger:
    """Do the work of `train`, with settings that `resolve` has filled in."""
    assert settings.layers
    has_word_layers = settings.layers != ["segments"]
    if (start.vectors or start.transformer) and not has_word_layers:
        given = "`vectors` are" if start.vectors else "An `encoder` is"
        raise EmbedlabError(f"{given} for the layers on words, and `layers` names none.")
    match_threads()
    annotated = [example for example in corpus.train if is_annotated(example, settings.layers)]
    trained_hashes = np.union1d(sentence_hashes(annotated), start.trained_hashes)
    labelled_hashes = np.union1d(labelled_in(corpus), start.labelled_hashes)
    start = replace(start, trained_hashes=trained_hashes, labelled_hashes=labelled_hashes)
    # Copies of training sentences would make early stopping favour a tagger that overfits.
    corpus = replace(corpus, dev=untrained(corpus.dev, trained_hashes))

    segmenter, segmenter_share = start.segmenter if "segments" in settings.layers else None, 0.0
    segmenter_metrics: Metrics = {}
    if "segments" in settings.layers and segmenter is None:
        segmenter_share = SEGMENTER_SHARE if has_word_layers else 1
        folder = checkpoints / "segments" if checkpoints else None
        characters = SegmenterTrainer(corpus, settings)
        segmenter_metrics = characters.run(SegmenterReporter(reporter), folder, segmenter_share)
        characters.network.cpu()
        segmenter = characters.segmenter()

    words = WordTrainer(corpus, settings, replace(start, segmenter=segmenter))
    metrics: Metrics = {}
    if has_word_layers:
        metrics = words.run(reporter, checkpoints, 1 - segmenter_share) | words.vector_coverage
    return words.final_tagger(metrics | prefixed("segments", segmenter_metrics))


def min_model_bytes(corpus: Corpus, settings: TrainSettings) -> int:
    """Return a lower bound on the model's size: a float32 row for each feature and each word."""
    if settings.layers == ["segments"]:
        return 0
    words = Counter({word for example in corpus.train for word in example.words})
    return 4 * settings.dim * (len(words) + len(count_features(words)))
