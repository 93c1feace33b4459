"""Compares predicted tags with gold tags, and counts as the official UD scorer does.

UAS is the share of words with the right head, and LAS the share with the right head and relation.
An entity is right only if its span and its type both are. For the UD metrics, see Zeman et al.,
2018, "CoNLL 2018 Shared Task: Multilingual Parsing from Raw Text to Universal Dependencies".
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from embedlab.numeric.calibration import calibration_error
from embedlab.numeric.confusion import Confusion, margins
from embedlab.reporter import Metrics, prefixed
from embedlab.tagger.data.entities import OUTSIDE, spans
from embedlab.tagger.data.example import Example, Heads, Tags, composed
from embedlab.tagger.data.tokens import Token
from embedlab.tagger.entities.probabilities import EntityCalibration
from embedlab.tagger.evaluation.alignment import align, character_spans
from embedlab.tagger.evaluation.passages import Passage

NOTHING = "(none)"
"""This stands in for the tag of a word that only the other tokenisation has."""
UNIVERSAL_FEATURES = frozenset(
    "Abbr Animacy Aspect Case Definite Degree Evident Foreign Gender Mood NumType Number Person "  # noqa: SIM905
    "Polarity Polite Poss PronType Reflex Tense VerbForm Voice".split()
)
_PUNCTUATION = ("punct", "p")
_BOUNDARIES = ("tokens", "words", "sentences")

Matches = Sequence[int | None]
"""For each predicted word, the index of the gold word that it matches, or None."""


@dataclass
class Tally:
    """The counts behind one precision and recall. `hits` are the true positives."""

    hits: int = 0
    predicted: int = 0
    gold: int = 0

    def add(self, hits: int, predicted: int, gold: int) -> None:
        self.hits += hits
        self.predicted += predicted
        self.gold += gold

    def count(self, pairs: Iterable[tuple[Any, Any]], absent: str = NOTHING) -> None:
        """Add `pairs` of a gold and a predicted value. `absent` marks a side that has no value."""
        for (gold, predicted), times in Counter(pairs).items():
            if gold != absent:
                self.gold += times
            if predicted != absent:
                self.predicted += times
                if predicted == gold:
                    self.hits += times

    def scores(self) -> tuple[float, float, float]:
        """Return precision, recall and F1. On gold words, all three equal the accuracy."""
        totals = self.predicted, self.gold, (self.predicted + self.gold) / 2
        precision, recall, f1 = (self.hits / total if total else 0.0 for total in totals)
        return precision, recall, f1


@dataclass
class Scores:
    """The result of `evaluate`.

    Only annotated words count. A gold label that the model never learnt counts as a wrong
    prediction.
    """

    ignore_punctuation: bool = False
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """The counts for each metric, such as `upos`, `las` or `ents`."""
    confusions: dict[str, Confusion] = field(default_factory=lambda: defaultdict(Counter))
    """Each layer's confusion matrix. `ner` counts entities, with O for a missed or false one."""
    unseen: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """Each layer's counts on the words that training never saw."""
    words_per_second: float | None = None
    trained_sentences: int = 0
    """The number of sentences that were left out because the tagger was trained on them."""
    with_trained: "Scores | None" = None
    """The scores with those sentences included, if there are any."""
    passages: list[Passage] = field(default_factory=list)
    """The texts that have gold entities, for studying the mistakes and the probabilities."""
    calibration: EntityCalibration = field(default_factory=EntityCalibration)

    def add_entities(self, pairs: Sequence[tuple[str, str]]) -> None:
        """Count spans by their gold and their predicted type. O stands for a side without one."""
        self.confusions["ner"].update(pairs)
        self.tallies["ents"].count(pairs, absent=OUTSIDE)

    def add_boundaries(
        self, gold: Sequence[Sequence[Token]], predicted: Sequence[Sequence[Token]]
    ) -> Matches:
        """Score the segmentation of one paragraph, and return the alignment of its words."""
        gold_tokens = [token for sentence in gold for token in sentence]
        predicted_tokens = [token for sentence in predicted for token in sentence]
        self._add_spans(
            "tokens", [[token] for token in gold_tokens], [[token] for token in predicted_tokens]
        )
        self._add_spans("sentences", gold, predicted)
        matches = align(gold_tokens, predicted_tokens)
        gold_words = sum(len(token.words) for token in gold_tokens)
        self.tallies["words"].add(len(matches) - matches.count(None), len(matches), gold_words)
        return matches

    def add(
        self,
        gold: Example,
        predicted: Mapping[str, Sequence[Any]],
        seen: Collection[str],
        matches: Matches | None = None,
    ) -> None:
        """Score the `predicted` tags of a sentence or paragraph, on the layers that `gold` has.

        `seen` holds the training words. Without `matches`, the tagged words are the gold words.
        """
        matches = range(len(gold)) if matches is None else matches
        is_unseen = [composed(word) not in seen for word in gold.words]
        for layer in filter(gold.has, predicted):
            if layer == "ner":
                self.add_entities(_entity_pairs(gold.layer(layer), predicted[layer], matches))
            elif layer == "head":
                self._add_arcs(gold, predicted, matches)
            else:
                pairs = _tag_pairs(layer, gold, predicted[layer], matches)
                if layer != "lemma":
                    self.confusions[layer].update(pair for _, pair in pairs)
                if layer != "deprel":
                    self.tallies[layer].count(pair for _, pair in pairs)
                    self.unseen[layer].count(
                        pair for index, pair in pairs if index is not None and is_unseen[index]
                    )

    def headline(self, *, boundaries: bool = True) -> Metrics:
        """Return each layer's main scores. `boundaries` includes those of the segmentation."""
        metrics: Metrics = {}
        for name, tally in self.tallies.items():
            if name in _BOUNDARIES and not boundaries:
                continue
            key = f"{name}_f" if name in ("ents", *_BOUNDARIES) else name
            _, _, metrics[key] = tally.scores()
        return metrics

    def metrics(self) -> Metrics:
        """Return every score, under the name that a run gives it after `dev/` or `test/`."""
        metrics = self._accuracies() | self.calibration_metrics()
        if self.words_per_second is not None:
            metrics["words_per_second"] = self.words_per_second
        if self.with_trained:
            metrics["trained_sentences"] = self.trained_sentences
            metrics |= prefixed("with_trained", self.with_trained._accuracies())
        return metrics

    def by_label(self) -> list[dict[str, Any]]:
        """Return precision, recall, F1 and support for each label, the most frequent first."""
        return [
            {
                "layer": layer,
                "label": label,
                **dict(zip(("precision", "recall", "f1"), tally.scores(), strict=True)),
                "support": tally.gold,
            }
            for layer, label, tally in self.label_tallies()
        ]

    def label_tallies(self) -> Iterator[tuple[str, str, Tally]]:
        """Yield each layer's labels with their counts, the most frequent first."""
        for layer, confusion in self.confusions.items():
            gold, predicted = margins(confusion)
            for label in sorted(gold | predicted, key=lambda label: (-gold[label], label)):
                if label != (OUTSIDE if layer == "ner" else NOTHING):
                    yield (
                        layer,
                        label,
                        Tally(confusion[label, label], predicted[label], gold[label]),
                    )

    def calibration_metrics(self) -> Metrics:
        """Return the calibration error of the predicted entities' scores, if there are any."""
        scores, is_right = [], []
        for passage in self.passages:
            gold = set(passage.gold)
            for entity in passage.entities(self.calibration):
                scores.append(entity.score)
                is_right.append((entity.start, entity.end, entity.label) in gold)
        return {"ents_calibration_error": calibration_error(scores, is_right)} if scores else {}

    def _accuracies(self) -> Metrics:
        metrics = self.headline()
        for name in ("ents", "words"):
            if name in self.tallies:
                metrics[f"{name}_p"], metrics[f"{name}_r"], _ = self.tallies[name].scores()
        for layer, tally in self.unseen.items():
            if tally.gold:
                _, recall, _ = tally.scores()
                metrics[f"{layer}_unseen"] = recall
        return metrics

    def _add_spans(
        self, name: str, gold: Sequence[Sequence[Token]], predicted: Sequence[Sequence[Token]]
    ) -> None:
        gold_spans, predicted_spans = character_spans(gold), character_spans(predicted)
        hits = len(gold_spans & predicted_spans)
        self.tallies[name].add(hits, len(predicted_spans), len(gold_spans))

    def _add_arcs(
        self, gold: Example, predicted: Mapping[str, Sequence[Any]], matches: Matches
    ) -> None:
        """Count UAS, and also LAS if there are gold relations."""
        # Renumber the predicted heads as gold words. A head that matches no gold word becomes None.
        numbers = [0, *(None if index is None else index + 1 for index in matches)]
        heads = [numbers[head] for head in predicted["head"]]
        names = ["uas", "las"] if gold.has("deprel") else ["uas"]
        for name in names:
            labelled = name == "las"
            gold_arcs = self._arcs(gold.layer("head"), gold.layer("deprel"), labelled=labelled)
            predicted_arcs = self._arcs(heads, predicted["deprel"], labelled=labelled)
            # A gold arc with a blank part counts as unannotated.
            annotated = [None if arc != NOTHING and None in arc else arc for arc in gold_arcs]
            pairs = _paired(annotated, predicted_arcs, matches)
            self.tallies[name].count(pair for _, pair in pairs)

    def _arcs(self, heads: Heads, relations: Tags, *, labelled: bool) -> list[Any]:
        """Return each word's (head, relation) or (head,), or `NOTHING` for ignored punctuation."""
        arcs: list[Any] = []
        for head, relation in zip(heads, map(_main_relation, relations), strict=True):
            if self.ignore_punctuation and str(relation).lower() in _PUNCTUATION:
                arcs.append(NOTHING)
            else:
                arcs.append((head, relation) if labelled else (head,))
        return arcs


_Pair = tuple[int | None, tuple[Any, Any]]
"""The index of a gold word, if there is one, and the gold and the predicted value."""


def _paired(gold: Sequence[Any], predicted: Sequence[Any], matches: Matches) -> Iterator[_Pair]:
    """Pair gold with predicted values, and unmatched words with `NOTHING`.

    Words whose gold value is None are unannotated, and are left out.
    """
    unmatched = dict(enumerate(gold))
    for index, predicted_value in zip(matches, predicted, strict=True):
        gold_value = NOTHING if index is None else unmatched.pop(index)
        if gold_value is not None:
            yield index, (gold_value, predicted_value)
    for index, gold_value in unmatched.items():
        if gold_value is not None:
            yield index, (gold_value, NOTHING)


def _tag_pairs(layer: str, example: Example, predicted: Tags, matches: Matches) -> list[_Pair]:
    """Pair one layer's gold and predicted tags, normalised as the UD scorer compares them."""
    gold = list(example.layer(layer))
    if layer == "lemma":
        # Treebanks give no lemma to the later parts of a wrongly split word (`goeswith`). The UD
        # scorer accepts any lemma there, as for the word `_`. Other blank lemmas are unannotated.
        predicted_lemmas = dict(zip(matches, predicted, strict=True))
        for index, relation in enumerate(example.layer("deprel")):
            if not gold[index] and (relation == "goeswith" or example.words[index] == "_"):
                gold[index] = predicted_lemmas.get(index) or "_"
    if normalise := _NORMALISERS.get(layer):
        gold = [tag and normalise(tag) for tag in gold]
        predicted = [tag and normalise(tag) for tag in predicted]
    return list(_paired(gold, predicted, matches))


@lru_cache(2**14)
def _universal_features(feats: str) -> str:
    """Return `feats` in sorted order, without language-specific features."""
    kept = (feat for feat in feats.split("|") if feat.partition("=")[0] in UNIVERSAL_FEATURES)
    return "|".join(sorted(kept, key=lambda feat: (feat.lower(), feat))) or "_"


def _main_relation(deprel: str | None) -> str | None:
    """Return the relation without its subtype, so that `nmod:poss` becomes `nmod`."""
    return deprel and deprel.partition(":")[0]


_NORMALISERS: dict[str, Callable[[str], str | None]] = {
    "feats": _universal_features,
    "lemma": composed,
    "deprel": _main_relation,
}


def _entity_pairs(gold: Tags, predicted: Tags, matches: Matches) -> list[tuple[str, str]]:
    """Return the gold and the predicted type of each span that either side calls an entity."""
    # Predictions on unannotated words are ignored.
    scorable = [
        tag if index is None or gold[index] else None
        for index, tag in zip(matches, predicted, strict=True)
    ]
    # Both sides are keyed by the indices of their first and last gold word.
    gold_types: dict[object, str] = {(span.start, span.stop - 1): span.kind for span in spans(gold)}
    predicted_types: dict[object, str] = {}
    for span in spans(scorable):
        ends = matches[span.start], matches[span.stop - 1]
        # A span with an unaligned end gets a key that matches no gold entity.
        predicted_types[span if None in ends else ends] = span.kind
    return [
        (gold_types.get(key, OUTSIDE), predicted_types.get(key, OUTSIDE))
        for key in gold_types | predicted_types
    ]
