"""Fit a model's calibration on its validation split. The test split is never looked at."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.triples import Mask, Triples
from embedlab.kge.evaluation.ranking import draw_triples
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.prediction.shortlists import EMPTY, EntityQueries, Shortlists
from embedlab.kge.probabilities.calibration import (
    RISING_TERMS,
    SLOPES,
    TERMS,
    Basis,
    Calibration,
    softmax_parts,
)
from embedlab.numeric.logistic import Doubles, fit_logistic

MIN_FALSE_FACTS = 30
"""With fewer false facts than this, a model is calibrated as if its graph had none."""
_MAX_QUERIES, _MIN_QUERIES, _MAX_SCORES = 4000, 300, 5 * 10**8
_CANDIDATES = 25
"""The regression is fitted on this many of each query's best answers."""
_OWN_SLOPE = 0.3
"""The prior gives this much of the slope of 1 to each relation, and the rest to all together."""
_SLOPE_STRENGTH, _OFFSET_STRENGTH = 64.0, 4.0


class _Examples(NamedTuple):
    """The rows that the regression is fitted on."""

    terms: Doubles
    relations: Ids
    """Each row's directed relation."""
    labels: Mask


def query_budget(entities: int) -> int:
    """Return how many queries calibration, and its measures, sample in a graph of this size."""
    return int(np.clip(_MAX_SCORES // entities, _MIN_QUERIES, _MAX_QUERIES))


def calibrate(
    shortlister: Shortlister,
    valid: Triples,
    false_facts: Mapping[str, Triples],
    lists: Shortlists | None = None,
) -> Calibration | None:
    """Fit the probability of an answer, or return None if `valid` has no triples.

    `shortlister` must know the training facts alone. `lists` may give its shortlists for the
    queries of `valid`, if they are at hand.
    """
    if not len(valid):
        return None
    known = shortlister.known
    budget = query_budget(len(known.labels.entities))
    if lists is None:
        lists = shortlister.lists(EntityQueries.answered_by(valid).sample(budget), scored=valid)
    # False facts are never trained on, so those of the training split are as good as the others.
    false = np.concatenate(
        [valid[:0], *(false_facts.get(s, valid[:0]) for s in ("train", "valid"))]
    )
    if len(false) < MIN_FALSE_FACTS:
        return _calibrate_answers(lists, valid, known)
    start = _start(lists, valid, known, "false facts")
    triples = draw_triples(valid, budget), draw_triples(false, budget)
    parts = zip(*_triple_examples(start, shortlister, *triples), strict=True)
    examples = _Examples(*map(np.concatenate, parts))
    share_true = examples.labels.mean()
    weights = np.where(examples.labels, 0.5 / share_true, 0.5 / (1 - share_true))
    return _fit(start, examples, weights, np.ones(len(weights)), known)


def _calibrate_answers(lists: Shortlists, valid: Triples, known: KnownFacts) -> Calibration:
    """Fit the probability that a candidate is a missing answer, for queries that have one.

    As many facts again as `valid` are hidden, in the test split. They are on the lists and look
    like mistakes, but will be known when the model is used. We allow for their expected number, and
    never look at them.
    """
    start = _start(lists, valid, known, "held-out facts")
    unlabelled = start.missing_share * lists.known_counts[:, None].astype(np.float64)
    queries, examples = _answer_examples(start, lists, valid, unlabelled)
    answers, scores = lists.best(_CANDIDATES)
    shares = np.exp(start.temperature * scores - softmax_parts(lists.scores, start.temperature)[1])
    ceilings = labelled_share(unlabelled, shares)[answers != EMPTY]
    return _fit(start, examples, np.ones(len(queries)), ceilings, known)


def labelled_share(mean: Doubles, shares: Doubles) -> Doubles:
    """Return the chance [queries, m] that a true candidate is a validation fact and no test fact.

    A query has a Poisson number of each, with this `mean` [queries, 1], and was chosen for having
    a validation fact. Each fact falls on a candidate with the chance `shares` [queries, m]. That
    choice tells most about the surest candidate, which is often the query's only true one.
    """
    unmarked = np.exp(-mean * shares)
    return np.asarray((1 + unmarked) / (2 * (1 + unmarked - np.exp(-mean))))


def calibrate_search(
    lists: Shortlists, held_out: Triples, known: KnownFacts, query_weights: Doubles
) -> Calibration:
    """Fit the probability that a candidate is a missing fact, for queries that may lack none.

    Only a share of the true candidates are among `held_out`. Those are known when the model is
    used, which lowers the odds of the rest.
    """
    start = _start(lists, held_out, known, "held-out facts")
    queries, examples = _answer_examples(start, lists, held_out, 0)
    weights = query_weights[queries]
    share = _share_held_out(examples, weights)
    fitted = _fit(start, examples, weights, np.full(len(queries), share), known)
    offsets = [each + np.log1p(-share) for each in fitted.offsets]
    return fitted.model_copy(update={"offsets": offsets})


def _share_held_out(examples: _Examples, weights: Doubles) -> float:
    """Return the share of the true candidates that are held out, and not missing from the graph.

    The graph is taken to lack as many facts as it holds out, which makes the share a half. But if
    clearly more of the surest candidates are held out, the graph cannot lack that many (Elkan and
    Noto, 2008, "Learning Classifiers from Only Positive and Unlabeled Data").
    """
    from scipy.stats import beta

    sureness = examples.terms[:, :SLOPES].sum(axis=1)
    surest = np.argsort(-sureness, kind="stable")[: examples.labels.sum() // 4]
    found = np.average(examples.labels[surest], weights=weights[surest]) if len(surest) else 0
    lower_bound = beta.ppf(0.05, found * len(surest) + 0.5, (1 - found) * len(surest) + 0.5)
    return max(0.5, float(lower_bound))


def _answer_examples(
    start: Calibration, lists: Shortlists, held_out: Triples, unlabelled: Doubles | float
) -> tuple[Ids, _Examples]:
    """Return each query's best candidates as examples, and the position of each one's query."""
    answers, scores = lists.best(_CANDIDATES)
    queries, places = np.nonzero(answers != EMPTY)
    return queries, _Examples(
        start.terms(lists, answers, scores, unlabelled)[queries, places],
        lists.queries.relations[queries],
        lists.queries.are_among(answers, [held_out])[queries, places],
    )


def _start(lists: Shortlists, held_out: Triples, known: KnownFacts, basis: Basis) -> Calibration:
    """Return a calibration that has its terms, but no coefficients yet."""
    is_answer = lists.queries.are_among(lists.candidates, [held_out])
    temperature = fit_temperature(lists.scores, is_answer)
    totals = softmax_parts(lists.scores, temperature)[1][(lists.candidates != EMPTY).any(axis=1)]
    return Calibration(
        basis=basis,
        temperature=temperature,
        missing_share=len(held_out) / sum(map(len, known.parts)),
        usual_total=round(float(np.median(totals)), 4) if totals.size else 0,
    )


def fit_temperature(scores: Floats, is_answer: Mask) -> float:
    """Return the factor on `scores` [queries, n] under which a softmax best finds the answers."""
    from scipy.optimize import minimize_scalar

    useful = np.flatnonzero(is_answer.any(axis=1))[:2000]
    scores, is_answer = scores[useful], is_answer[useful]
    gaps = (scores.max(axis=1, keepdims=True, initial=-np.inf) - scores)[np.isfinite(scores)]
    if not gaps.any():
        return 1.0
    usual = np.log(3 / gaps.mean(dtype=np.float64))

    def loss(log_temperature: float) -> float:
        _, wrong = softmax_parts(np.where(is_answer, -np.inf, scores), np.exp(log_temperature))
        margins = (wrong - np.exp(log_temperature) * scores)[is_answer]
        return float(np.logaddexp(0, margins).sum() + (log_temperature - usual) ** 2)

    return float(np.exp(minimize_scalar(loss, bounds=(usual - 4, usual + 4)).x).round(6))


def _triple_examples(
    start: Calibration, shortlister: Shortlister, true: Triples, false: Triples
) -> Iterator[_Examples]:
    """Yield the triples as examples, once as answers at each end."""
    triples = np.concatenate([true, false])
    for side in Side:
        queries = EntityQueries.asking(triples, side)
        answers = triples[:, [0 if side is Side.HEAD else 2]].astype(np.int64)
        lists, scores = shortlister.rate(queries, answers, scored=true)
        is_true = np.arange(len(triples)) < len(true)
        yield _Examples(start.terms(lists, answers, scores)[:, 0], queries.relations, is_true)


def _fit(
    start: Calibration,
    examples: _Examples,
    weights: Doubles,
    ceilings: Doubles,
    known: KnownFacts,
) -> Calibration:
    """Return `start` with the coefficients of the terms, and each relation's slope and offset.

    With few examples, the prior keeps the probabilities near the shares of the softmax.
    """
    from scipy import sparse

    terms, relations, labels = examples
    rows, count = np.arange(len(terms)), 2 * len(known.labels.relations)
    by_side = [sparse.csr_array(terms * (relations % 2 == side)[:, None]) for side in (0, 1)]
    by_relation = [
        sparse.csr_array((values, (rows, relations)), (len(rows), count))
        for values in (terms[:, :SLOPES].sum(axis=1), np.ones(len(rows)))
    ]

    def for_columns(term: Doubles, slope: float, offset: float) -> Doubles:
        return np.concatenate([term, term, np.full(count, slope), np.full(count, offset)])

    index = np.arange(TERMS)
    least = np.select([index < SLOPES, index < RISING_TERMS], [0.02, 0], -np.inf)
    found = fit_logistic(
        sparse.hstack([*by_side, *by_relation]),
        labels,
        weights,
        ceilings,
        prior=for_columns(np.where(index < SLOPES, 1 - _OWN_SLOPE, 0), _OWN_SLOPE, 0),
        strengths=for_columns(np.ones(TERMS), _SLOPE_STRENGTH, _OFFSET_STRENGTH),
        least=for_columns(least, 0, -np.inf),
    )
    # Rounding keeps the file short, and hides differences in the last bits between processors.
    parts = np.split(found.round(5), [2 * TERMS, 2 * TERMS + count])
    names = "coefficients", "slopes", "offsets"
    return start.model_copy(update={n: part.tolist() for n, part in zip(names, parts, strict=True)})
