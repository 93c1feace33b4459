"""Sort a tagger's mistakes on entities by their kind, and give its scores their intervals."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from embedlab.tagger.data.example import TextSpan
from embedlab.tagger.entities.entity import Entity
from embedlab.tagger.entities.probabilities import EntityCalibration
from embedlab.tagger.evaluation.passages import Passage
from embedlab.tagger.evaluation.scoring import Tally

KINDS = ("missed", "spurious", "wrong boundary", "wrong type")
_Z = 1.96


class Mistake(NamedTuple):
    """One wrong or missing entity in a text."""

    kind: str
    confidence: float
    """The predicted entity's score or, for a missed one, the probability of O."""
    text: str
    gold: list[TextSpan]
    predicted: TextSpan | None


def mistakes(
    passages: Iterable[Passage], calibration: EntityCalibration
) -> dict[str, list[Mistake]]:
    """Return the mistakes of each of `KINDS`, the most confident first."""
    found = [
        mistake
        for passage in passages
        for mistake in _mistakes_in(passage, passage.entities(calibration))
    ]
    found.sort(key=lambda mistake: -mistake.confidence)
    return {kind: [mistake for mistake in found if mistake.kind == kind] for kind in KINDS}


def _mistakes_in(passage: Passage, entities: list[Entity]) -> Iterator[Mistake]:
    scores = {TextSpan(each.start, each.end, each.label): each.score for each in entities}
    unmatched, explained = sorted(set(passage.gold) - set(scores)), set()
    for span in sorted(set(scores) - set(passage.gold)):
        overlapping = [
            gold for gold in unmatched if gold.start < span.end and span.start < gold.end
        ]
        retyped = [gold for gold in overlapping if gold[:2] == span[:2]]
        kind = "wrong type" if retyped else "wrong boundary" if overlapping else "spurious"
        explained.update(retyped or overlapping)
        yield Mistake(kind, scores[span], passage.text, retyped or overlapping, span)
    for span in unmatched:
        if span not in explained:
            yield Mistake("missed", passage.outside_probability(span), passage.text, [span], None)


def intervals(tally: Tally) -> list[tuple[float, float]]:
    """Return 95% intervals for the precision, the recall and the F1 of `tally`.

    F1 is 2J / (1 + J), where J is the share of hits among all that is gold or predicted, so its
    interval follows from that of J.
    """
    low, high = _wilson(tally.hits, tally.gold + tally.predicted - tally.hits)
    f1 = 2 * low / (1 + low), 2 * high / (1 + high)
    return [_wilson(tally.hits, tally.predicted), _wilson(tally.hits, tally.gold), f1]


def _wilson(hits: int, total: int) -> tuple[float, float]:
    """Return the score interval of Wilson (1927) for a share."""
    if not total:
        return 0.0, 1.0
    centre, spread = hits + _Z**2 / 2, _Z * (hits * (total - hits) / total + _Z**2 / 4) ** 0.5
    return max((centre - spread) / (total + _Z**2), 0), min((centre + spread) / (total + _Z**2), 1)
