"""An entity as a span of characters, and how a tagged sentence yields them."""

from collections.abc import Sequence
from dataclasses import dataclass

from embedlab.jit.compiler import Floats
from embedlab.tagger.data.entities import Span
from embedlab.tagger.entities.probabilities import EntityCalibration, span_terms
from embedlab.tagger.segmenter.locating import Offsets


@dataclass(frozen=True)
class Entity:
    """An entity that a tagger found in a text."""

    start: int
    """The offset of its first character, in code points from 0."""
    end: int
    """The offset after its last character."""
    label: str
    """Its type."""
    text: str
    """Its characters, which are `text[start:end]` of the whole text."""
    score: float
    """The probability that its edges and its type are right."""


def entities_at(
    text: str,
    offsets: Offsets,
    found: Sequence[Span],
    logits: Floats,
    labels: Sequence[str],
    calibration: EntityCalibration,
) -> list[Entity]:
    """Return the spans `found` in one sentence of `text`, whose words have these `offsets`."""
    if not found:
        return []
    scores = calibration.probabilities(span_terms(logits, labels, found))
    entities = []
    for span, score in zip(found, scores.tolist(), strict=True):
        start, end = offsets[span.start][0], offsets[span.stop - 1][1]
        entities.append(Entity(start, end, span.kind, text[start:end], round(score, 4)))
    return entities
