"""The probability that a span is an entity, with exactly these edges and this type.

The words' logits define a distribution over all valid BIO sequences. A span's raw probability is
the share of those sequences that contain it. A logistic regression on dev then corrects that, as in
Platt (1999), "Probabilistic Outputs for Support Vector Machines".
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from embedlab.io.json_files import read_json, write_json
from embedlab.jit.compiler import Floats, Ids, kernel
from embedlab.numeric.logistic import Doubles
from embedlab.tagger.data.entities import Span

_FILE = "entity_calibration.json"


class EntityCalibration(BaseModel, frozen=True):
    """What is fitted on dev after training. The defaults change nothing."""

    outside_bias: FiniteFloat = 0.0
    """This is added to the logit of O. Below 0, more entities are found."""
    coefficients: list[FiniteFloat] = Field([1.0, 0.0, 0.0], min_length=3, max_length=3)
    """The weight of each of a span's `span_terms` in the log-odds that it is right."""

    def probabilities(self, terms: Doubles) -> Doubles:
        """Return the probability [spans] for the `span_terms` [spans, 3]."""
        return np.asarray(1 / (1 + np.exp(-(terms @ self.coefficients).clip(-30, 30))))

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a tagger's calibration. One that has none keeps its raw probabilities."""
        found: Self = read_json(folder / _FILE, cls) if (folder / _FILE).exists() else cls()
        return found


def span_terms(logits: Floats, labels: Sequence[str], found: Sequence[Span]) -> Doubles:
    """Return each span's raw log-odds, the logarithm of its length, and 1, as [spans, 3].

    `logits` is one sentence's [words, labels]. Label smoothing takes a little from every word, so
    a long span's raw probability is too low, which the second term makes up for.
    """
    rows = [(span.start, span.stop, labels.index(f"B-{span.kind}")) for span in found]
    spans = np.array(rows, np.int64).reshape(-1, 3)
    log_shares = _log_shares(np.ascontiguousarray(logits), spans).clip(max=-1e-9)
    log_odds = log_shares - np.log(-np.expm1(log_shares))
    return np.stack([log_odds, np.log(spans[:, 1] - spans[:, 0]), np.ones(len(spans))], axis=1)


@kernel
def _log_shares(logits: Floats, spans: Ids) -> Doubles:
    """Return the log-probability of each of `spans` [n, 3]: a start, a stop and a B- label.

    This is the forward-backward algorithm. The labels are in the order of `bio_labels`.
    """
    words, labels = logits.shape
    impossible = -1e30
    # before[t] sums over all ways to tag the first t words, and `ending` splits that by last label.
    before, ending = np.zeros(words + 1), np.full(labels, impossible)
    for word in range(words):
        ending[0] = total = before[word] + logits[word, 0]
        for begin in range(1, labels, 2):
            inside = np.logaddexp(ending[begin], ending[begin + 1]) + logits[word, begin + 1]
            ending[begin], ending[begin + 1] = before[word] + logits[word, begin], inside
            total = np.logaddexp(total, np.logaddexp(ending[begin], inside))
        before[word + 1] = total
    # after[t] sums over all ways to tag the words from t on, with no entity carried over into t.
    after, continuing = np.zeros(words + 1), np.full(labels, impossible)
    for word in range(words - 1, -1, -1):
        total = after[word + 1] + logits[word, 0]
        for begin in range(1, labels, 2):
            rest = np.logaddexp(after[word + 1], continuing[begin])
            continuing[begin] = rest + logits[word, begin + 1]
            total = np.logaddexp(total, rest + logits[word, begin])
        after[word] = total
    found = np.empty(len(spans))
    for index in range(len(spans)):
        start, stop, begin = spans[index]
        found[index] = before[start] + logits[start, begin] + after[stop] - after[0]
        for word in range(start + 1, stop):
            found[index] += logits[word, begin + 1]
    return found
