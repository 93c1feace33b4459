"""The map from an answer's score to its probability.

A score means little alone, so the map starts from the answer's share of a softmax over its query's
shortlist. A logistic regression then corrects that share, as in Platt (1999), "Probabilistic
Outputs for Support Vector Machines". Within one query, a higher score never gets less probability.
"""

from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat

from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.prediction.scoring import split_into_blocks
from embedlab.kge.prediction.shortlists import Shortlists, places_among
from embedlab.numeric.logistic import Doubles

Basis = Literal["held-out facts", "false facts"]

_FILE = "calibration.json"
_BLOCK_ANSWERS = 2**16
_KNOTS = np.array([-np.inf, -6, -4, -2, 0, 2, np.inf])
"""The log-odds of the share get a slope of their own between each two of these."""
SLOPES = len(_KNOTS) - 1
RISING_TERMS = SLOPES + 1
"""The first terms rise with the score, so their coefficients must not be negative."""
TERMS = RISING_TERMS + 6


class Calibration(BaseModel, frozen=True):
    """The coefficients that `calibrate` fits."""

    basis: Basis
    """What the answers were told apart from: other answers, or the graph's false facts."""
    temperature: FiniteFloat
    """The factor that makes the scores the logits of a softmax."""
    missing_share: FiniteFloat
    """The number of validation facts for each training fact. This is the base rate."""
    usual_total: FiniteFloat
    """The median over the validation queries of the logarithm of the softmax's denominator."""
    coefficients: list[FiniteFloat] = []
    """The weights of the terms when a tail is asked for, and then those for a head."""
    slopes: list[FiniteFloat] = []
    """A further weight on the log-odds of the share, for each directed relation."""
    offsets: list[FiniteFloat] = []
    """A further constant for each directed relation."""

    def probabilities(self, lists: Shortlists, answers: Ids, scores: Floats) -> Doubles:
        """Return the probability of `answers` [queries, m], whose `scores` are given."""
        logits, relations = np.empty(answers.shape), lists.queries.relations
        weights = np.reshape(self.coefficients, (2, TERMS))[relations % 2]
        weights[:, :SLOPES] += np.array(self.slopes)[relations, None]
        size = max(_BLOCK_ANSWERS // max(answers.shape[1], 1), 1)
        for part in split_into_blocks(np.arange(len(answers)), size):
            terms = self.terms(lists.take(part), answers[part], scores[part])
            logits[part] = np.einsum("qmt,qt->qm", terms, weights[part])
        logits += np.array(self.offsets)[relations, None]
        calibrated = 1 / (1 + np.exp(-logits.clip(-50, 50)))
        return np.asarray(np.maximum(calibrated, lists.least_probabilities(answers)))

    def _missing_answers(self, lists: Shortlists) -> Doubles:
        """Return how many answers [queries, 1] each query should lack, if it lacks any."""
        mean = (self.missing_share * lists.known_counts[:, None]).clip(min=1e-9)
        # This is the mean of a Poisson distribution without its zero.
        return np.asarray(mean / -np.expm1(-mean))

    def terms(
        self, lists: Shortlists, answers: Ids, scores: Floats, unlabelled: Doubles | float = 0
    ) -> Doubles:
        """Return the inputs [queries, m, TERMS] of the logistic regression.

        `unlabelled` [queries, 1] is the expected number of further true answers on the shortlists.
        """
        logits, total = softmax_parts(lists.scores, self.temperature)
        own = np.nan_to_num(self.temperature * scores.astype(np.float64), neginf=-1e30)
        # An answer that is not on the shortlist, such as a known one, competes with all of it.
        is_listed = places_among(answers, lists.candidates) >= 0
        shares = np.exp(own - np.where(is_listed, total, np.logaddexp(total, own)))
        # A query with many known answers has many missing ones, and each is a chance to be right.
        known, missing = lists.known_counts[:, None], self._missing_answers(lists)
        log_miss = (missing + unlabelled) * np.log1p(-shares.clip(1e-12, 1 - 1e-6))
        log_odds = (np.log(-np.expm1(log_miss)) - log_miss).clip(max=8)
        pieces = log_odds[..., None].clip(_KNOTS[:-1], _KNOTS[1:]) - np.clip(
            0, _KNOTS[:-1], _KNOTS[1:]
        )
        best = logits.max(axis=1, keepdims=True)
        others = (
            own >= best - 1e-4,
            1,
            (total - self.usual_total).clip(-15, 15),
            best - total,
            np.log(missing),
            np.log1p(known),
            known == 0,
        )
        return np.concatenate([pieces, np.stack(np.broadcast_arrays(*others), axis=2)], axis=2)

    def save(self, folder: Path) -> None:
        """Write the calibration into an existing model folder."""
        write_json(folder / _FILE, self.model_dump())

    @classmethod
    def load(cls, folder: Path, relations: int) -> Self | None:
        """Read the calibration of a model with this many relations, or None if it has none."""
        if not (folder / _FILE).exists():
            return None
        found: Self = read_json(folder / _FILE, cls)
        expected = 2 * TERMS, 2 * relations, 2 * relations
        if (len(found.coefficients), len(found.slopes), len(found.offsets)) != expected:
            raise EmbedlabError("this is not the calibration of this model.", folder / _FILE)
        return found


def softmax_parts(scores: Floats, temperature: float) -> tuple[Doubles, Doubles]:
    """Return the logits [queries, n] of `scores`, and their log-sum-exp [queries, 1]."""
    logits = np.nan_to_num(temperature * scores.astype(np.float64), neginf=-1e30)
    best = logits.max(axis=1, keepdims=True)
    return logits, best + np.log(np.exp(logits - best).sum(axis=1, keepdims=True))
