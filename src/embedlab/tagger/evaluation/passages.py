"""A text with its gold entities and the tagger's logits, for comparing the two by offset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from embedlab.jit.compiler import Floats
from embedlab.tagger.data.entities import OUTSIDE, Span, spans
from embedlab.tagger.data.example import Example, TextSpan
from embedlab.tagger.data.tokens import text_of, tokens_of
from embedlab.tagger.decoding.tags import decode
from embedlab.tagger.entities.entity import Entity, entities_at
from embedlab.tagger.entities.probabilities import EntityCalibration
from embedlab.tagger.segmenter.locating import Offsets, word_offsets


class TaggedSentence(NamedTuple):
    """The entity logits [words, labels] of a sentence, and where its words stand."""

    offsets: Offsets
    logits: Floats


@dataclass(frozen=True)
class Passage:
    """A document that is annotated by offset, or some sentences that are annotated by word."""

    text: str
    gold: list[TextSpan]
    labels: Sequence[str]
    unannotated: frozenset[int] = frozenset()
    """The start of each word that has no gold tag. What is predicted there is ignored."""
    sentences: list[TaggedSentence] = field(default_factory=list)

    @classmethod
    def of(cls, examples: Sequence[Example], labels: Sequence[str]) -> tuple["Passage", Offsets]:
        """Join `examples` into a passage without logits. Also return their own words' offsets."""
        text, gold, unannotated, all_offsets = "", [], set(), []
        for example in examples:
            tokens, start, tags = tokens_of(example), len(text), example.layer("ner")
            if example.spans is not None and labels:
                text += example.text or ""
                gold += [TextSpan(start + s.start, start + s.end, s.label) for s in example.spans]
                continue
            text += text_of(tokens)
            offsets = word_offsets(text, tokens, start)
            gold += [_text_span(span, offsets) for span in spans(tags)]
            unannotated |= {word[0] for word, tag in zip(offsets, tags, strict=True) if not tag}
            all_offsets += offsets
        return cls(text, gold, labels, frozenset(unannotated)), all_offsets

    def found(self, bias: float = 0) -> Iterator[tuple[Offsets, Floats, list[Span]]]:
        """Yield each sentence's offsets, logits and entities, with `bias` on the logit of O."""
        for offsets, logits in self.sentences:
            logits = logits.copy()
            logits[:, 0] += bias
            tags = decode("ner", logits, self.labels).tags
            pairs = zip(offsets, tags, strict=True)
            scorable = [None if word[0] in self.unannotated else tag for word, tag in pairs]
            yield offsets, logits, spans(scorable)

    def predicted(self, bias: float = 0) -> list[TextSpan]:
        """Return the entities that the tagger finds, without their probabilities."""
        return [_text_span(s, offsets) for offsets, _, found in self.found(bias) for s in found]

    def entities(self, calibration: EntityCalibration) -> list[Entity]:
        """Return the entities that the tagger finds."""
        return [
            entity
            for offsets, logits, found in self.found()
            for entity in entities_at(self.text, offsets, found, logits, self.labels, calibration)
        ]

    def type_pairs(self) -> list[tuple[str, str]]:
        """Return the gold and the predicted type of each span that either side calls an entity."""
        predicted = {span[:2]: span.label for span in self.predicted()}
        gold, pairs = set(self.gold), []
        # Two gold spans may have the same edges. The one of the predicted type then comes first.
        for span in sorted(gold, key=lambda span: (predicted.get(span[:2]) != span.label, span)):
            pairs.append((span.label, predicted.pop(span[:2], OUTSIDE)))
        return pairs + [(OUTSIDE, label) for label in predicted.values()]

    def outside_probability(self, span: TextSpan) -> float:
        """Return how sure the tagger is of O, at the word of `span` where it is least sure."""
        least = 1.0
        for offsets, logits in self.sentences:
            if offsets[0][0] < span.end and span.start < offsets[-1][1]:
                rows = logits[[start < span.end and span.start < end for start, end in offsets]]
                shares = np.exp(rows[:, 0] - np.logaddexp.reduce(rows, axis=1))
                least = float(shares.min(initial=least))
        return least


def _text_span(span: Span, offsets: Offsets) -> TextSpan:
    return TextSpan(offsets[span.start][0], offsets[span.stop - 1][1], span.kind)
