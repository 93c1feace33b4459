"""Predicted tags against gold tags."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from embedlab.core.reporter import Metrics
from embedlab.tagger.entities import OUTSIDE, spans
from embedlab.tagger.example import Example, Tags, composed, sentence_hashes
from embedlab.tagger.trained import Tagger

log = logging.getLogger(__name__)

Confusion = Counter[tuple[str, str]]
"""How often each gold label got each predicted label."""


@dataclass
class Scores:
    """Only annotated words count. A gold label that the tagger does not know is an error."""

    confusions: dict[str, Confusion] = field(default_factory=lambda: defaultdict(Counter))
    """By layer. Under `ner` it counts entities: one that is missed or spurious pairs with O."""
    unseen: dict[str, Confusion] = field(default_factory=lambda: defaultdict(Counter))
    """The same for the words that training never saw."""
    words_per_second: float | None = None

    def add(
        self, gold: Example, predicted: Mapping[str, Sequence[str]], seen: Collection[str]
    ) -> None:
        new = [index for index, word in enumerate(gold.words) if composed(word) not in seen]
        for layer in filter(gold.has, predicted):
            right, tags = gold.layer(layer), predicted[layer]
            if layer == "ner":
                self.confusions[layer].update(_entity_pairs(right, tags))
            else:
                pairs = zip(right, tags, strict=True)
                self.confusions[layer].update((r, tag) for r, tag in pairs if r)
                self.unseen[layer].update((r, tags[i]) for i in new if (r := right[i]))

    def headline(self) -> Metrics:
        """One score for each layer."""
        return {
            "ents_f" if layer == "ner" else layer: _overall(layer, confusion)
            for layer, confusion in self.confusions.items()
        }

    def metrics(self) -> Metrics:
        metrics = self.headline()
        if "ner" in self.confusions:
            metrics["ents_p"], metrics["ents_r"], _ = _entity_scores(self.confusions["ner"])
        for layer, confusion in self.unseen.items():
            if confusion:
                metrics[f"{layer}_unseen"] = _overall(layer, confusion)
        if self.words_per_second is not None:
            metrics["words_per_second"] = self.words_per_second
        return metrics

    def by_label(self) -> list[dict[str, Any]]:
        """A row for each label of each layer, the most frequent first."""
        rows = []
        for layer, confusion in self.confusions.items():
            gold, predicted = margins(confusion)
            for label in sorted(gold | predicted, key=lambda label: (-gold[label], label)):
                if (layer, label) != ("ner", OUTSIDE):
                    scores = _scores(confusion[label, label], predicted[label], gold[label])
                    named = dict(zip(("precision", "recall", "f1"), scores, strict=True))
                    rows.append({"layer": layer, "label": label, **named, "support": gold[label]})
        return rows


def evaluate(tagger: Tagger, examples: Sequence[Example]) -> Scores:
    """Tag the examples' words, and score the layers that both have."""
    # A few sentences, such as "Thanks", are in every split.
    if (met := int(np.isin(sentence_hashes(examples), tagger.learnt).sum())) > len(examples) / 4:
        log.warning(f"The tagger was trained on {met:,} of the {len(examples):,} sentences scored.")
    tagger.tag(["."])  # loading the kernels is no part of the speed
    start = time.perf_counter()
    predictions = [tagger.tag(example.words) for example in examples]
    scores = Scores(words_per_second=sum(map(len, examples)) / (time.perf_counter() - start))
    seen = set(tagger.words)
    for example, predicted in zip(examples, predictions, strict=True):
        scores.add(example, predicted, seen)
    return scores


def margins(confusion: Confusion) -> tuple[Counter[str], Counter[str]]:
    """How often each label is gold, and how often it is predicted."""
    gold: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    for (right, tag), count in confusion.items():
        gold[right] += count
        predicted[tag] += count
    return gold, predicted


def _entity_pairs(gold: Tags, predicted: Sequence[str]) -> list[tuple[str, str]]:
    """The gold and the predicted kind of each stretch of words that either calls an entity."""
    visible = [right and tag for right, tag in zip(gold, predicted, strict=True)]
    right, found = ({span[:2]: span.kind for span in spans(tags)} for tags in (gold, visible))
    return [(right.get(place, OUTSIDE), found.get(place, OUTSIDE)) for place in right | found]


def _overall(layer: str, confusion: Confusion) -> float:
    return _entity_scores(confusion)[2] if layer == "ner" else _hits(confusion) / confusion.total()


def _entity_scores(confusion: Confusion) -> tuple[float, float, float]:
    gold, predicted = (confusion.total() - counts[OUTSIDE] for counts in margins(confusion))
    return _scores(_hits(confusion), predicted, gold)


def _hits(confusion: Confusion) -> int:
    return sum(count for (right, tag), count in confusion.items() if right == tag)


def _scores(hits: int, predicted: int, gold: int) -> tuple[float, float, float]:
    """Precision, recall and F1."""
    return hits / max(predicted, 1), hits / max(gold, 1), 2 * hits / max(predicted + gold, 1)
