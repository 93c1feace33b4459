"""Train the fast tagger to imitate a fine-tuned one, on unlabelled text and the gold corpus.

The student learns the teacher's best tags, as in Kim and Rush (2016), "Sequence-Level Knowledge
Distillation". Unlike logits, those suit every layer, trees included.
"""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.reporter import SILENT, Metrics, Reporter, prefixed
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.example import Example
from embedlab.tagger.data.overlap import labelled_in, overlapping, sentence_hashes, untrained
from embedlab.tagger.data.tokens import example_of
from embedlab.tagger.settings import TrainSettings
from embedlab.tagger.trained import Tagger
from embedlab.tagger.training.defaults import resolve
from embedlab.tagger.training.start import Start
from embedlab.tagger.training.train import train_resolved

log = logging.getLogger(__name__)

_MIN_EPOCHS, _SENTENCES_SHOWN = 3, 300_000
"""With much text, the default number of epochs is lowered to show about this many sentences."""


def distil(
    teacher: Tagger,
    texts: Sequence[str],
    corpus: Corpus,
    settings: TrainSettings | None = None,
    *,
    reporter: Reporter = SILENT,
    checkpoints: str | os.PathLike[str] | None = None,
) -> Tagger:
    """Return a tagger without an encoder, trained on `corpus` and the teacher's tags of `texts`.

    A sentence of `texts` that is in any split of `corpus` is left out. The student learns the
    teacher's layers, and keeps its segmenter.
    """
    settings = settings or TrainSettings()
    if settings.encoder:
        raise EmbedlabError("the student has no `encoder`, which is what makes it fast.")
    silver, counts = _without_known(_tagged_by(teacher, texts, reporter), corpus)
    if not silver:
        raise EmbedlabError("every sentence of the texts is in the corpus. Give unlabelled text.")
    mixed = replace(corpus, train=[*corpus.train, *silver])
    start = Start(segmenter=teacher.segmenter, trained_hashes=teacher.trained_hashes)
    layers = settings.layers or teacher.settings["layers"]
    resolved = resolve(settings.model_copy(update={"layers": layers}), mixed, start)
    if settings.epochs is None and resolved.epochs:
        epochs = int(np.clip(_SENTENCES_SHOWN // len(mixed.train), _MIN_EPOCHS, resolved.epochs))
        resolved = resolved.model_copy(update={"epochs": epochs})
    folder = None if checkpoints is None else Path(checkpoints)
    student = train_resolved(mixed, resolved, start, reporter, folder)
    return replace(
        student,
        labelled_hashes=np.union1d(labelled_in(corpus), teacher.labelled_hashes),
        metrics=student.metrics | prefixed("distil", counts),
    )


def _tagged_by(teacher: Tagger, texts: Sequence[str], reporter: Reporter) -> list[Example]:
    """Return the sentences of `texts` with the teacher's tags. Each text is one paragraph."""
    tagged = []
    for index, sentence, predictions in teacher.read(texts):
        tags = {layer: prediction.tags for layer, prediction in predictions.items()}
        example = example_of(sentence.tokens).with_tags(**tags)
        # Negative numbers keep these paragraphs apart from those of the corpus.
        tagged.append(replace(example, paragraph=-1 - index))
        reporter.progress("tagging with the teacher", index + 1, len(texts))
    return tagged


def _without_known(sentences: Iterable[Example], corpus: Corpus) -> tuple[list[Example], Metrics]:
    """Leave out the sentences that `corpus` has, and count those of its dev and test splits."""
    new = untrained(list(sentences), sentence_hashes(corpus.train))
    is_held_out = overlapping(new, [*corpus.dev, *corpus.test])
    if is_held_out.any():
        log.info(f"{is_held_out.sum():,} sentences are left out, because dev or test has them.")
    kept = [example for example, dropped in zip(new, is_held_out, strict=True) if not dropped]
    return kept, {"sentences": len(kept), "held_out_sentences": int(is_held_out.sum())}
