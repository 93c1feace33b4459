"""From one layer's scores [words, labels] to its tags."""

from collections.abc import Sequence

import numpy as np

from embedlab.core.jit import Floats
from embedlab.tagger.entities import bio_labels
from embedlab.tagger.example import Tags
from embedlab.tagger.kernels import best_entity_path

_LAST_RESORT = -1e6


def decode(
    layer: str, scores: Floats, labels: Sequence[str], gold: Tags | None = None
) -> list[str]:
    """The best tags that agree with `gold`. Entities are always a valid BIO sequence."""
    if layer == "ner":
        if gold:
            scores, labels = _held_to(gold, scores, labels)
        return [labels[i] for i in best_entity_path(np.ascontiguousarray(scores)).tolist()]
    best = [labels[i] for i in scores.argmax(axis=1).tolist()]
    return [given or tag for given, tag in zip(gold, best, strict=True)] if gold else best


def probabilities(tags: Sequence[str], scores: Floats, labels: Sequence[str]) -> list[float]:
    """The softmax probability of each tag, or 0 for one that is not among `labels`."""
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    rows = powers / powers.sum(axis=1, keepdims=True)
    pairs = zip(tags, rows, strict=True)
    return [float(row[labels.index(tag)]) if tag in labels else 0.0 for tag, row in pairs]


def _held_to(gold: Tags, scores: Floats, labels: Sequence[str]) -> tuple[Floats, Sequence[str]]:
    """Scores that allow an annotated word only its own tag, which may be of a kind new to us."""
    known, labels = len(labels), bio_labels([*labels, *gold])
    held = np.full((len(gold), len(labels)), _LAST_RESORT, np.float32)
    held[:, :known] = scores
    for index, tag in enumerate(gold):
        if tag:
            held[index] = -np.inf
            held[index, labels.index(tag)] = 0
    return held, labels
