"""Rank the same triples with two models, which may have been trained on different graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from embedlab.jit.compiler import Ids
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Triples, is_among, reverse_triples
from embedlab.kge.engines import engine_for
from embedlab.kge.evaluation.evaluate import share_learnt
from embedlab.kge.evaluation.ranking import Ranker, draw_candidates, draw_triples
from embedlab.kge.evaluation.reranked import reranked_ranks
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.settings import SampleSettings
from embedlab.kge.trained import TrainedModel
from embedlab.reporter import Reporter


@dataclass(frozen=True)
class HeadToHead:
    """The ranks [triples, 2] of the head and the tail of each triple, under each model."""

    triples: Triples
    """The triples that were ranked, in the holder's ids."""
    holder: NDArray[np.float64]
    candidate: NDArray[np.float64]
    """The rank is infinite where the candidate lacks one of the triple's labels."""
    trained: int
    """The number of held-out triples that were left out because either model has learnt them."""
    new: int
    """The number that were left out because the holder lacks one of their labels."""


def head_to_head(
    holder: TrainedModel,
    candidate: TrainedModel,
    graph: Graph,
    samples: SampleSettings,
    reporter: Reporter,
) -> HeadToHead:
    """Rank the test triples of `graph` that the holder can answer and neither model has learnt.

    Both rank among the entities that they share, with the facts of both filtered out. Otherwise a
    model with fewer entities, or with more known facts, would have the easier task.
    """
    labels, models = holder.labels, (holder, candidate)
    symmetric = {*graph.symmetric, *holder.symmetric, *candidate.symmetric}
    relations = [each for each in map(labels.relations.find, symmetric) if each is not None]
    learnt = [part for each in models for part in _known_to(labels, each.trained_on, each.labels)]
    learnt.append(reverse_triples(learnt, relations))
    splits = _known_to(labels, [graph.train, graph.valid, graph.test], graph.labels)
    facts = [*splits]
    for each in models:
        facts += _known_to(labels, [*each.facts, each.retracted], each.labels)
    facts.append(reverse_triples(facts, relations))

    # A file of new triples was split on reading, but only so that it could be trained on.
    is_new_file = graph.drawn and not (len(splits[0]) and share_learnt(splits[0], learnt) >= 0.5)
    held_out = graph.facts() if is_new_file else graph.test
    (known,) = _known_to(labels, [held_out], graph.labels)
    triples = known[~is_among(known, *learnt)]
    trained = len(known) - len(triples)
    if samples.sample_queries is not None:
        triples = draw_triples(triples, samples.sample_queries // 2)

    to_candidate = candidate.labels.entity_ids(labels)
    shared = np.flatnonzero(to_candidate >= 0)
    among, _ = draw_candidates(len(labels.entities), shared, samples.sample_candidates)
    assert among is not None
    translated = candidate.labels.translated(triples, labels)
    can_answer = (translated >= 0).all(axis=1)
    ranks = np.full((len(triples), 2), np.inf)
    ranks[can_answer] = _ranks(
        candidate,
        translated[can_answer],
        _known_to(candidate.labels, facts, labels),
        np.sort(to_candidate[among]).astype(np.int64),
        reporter,
    )
    holder_ranks = _ranks(holder, triples, facts, among, reporter)
    return HeadToHead(triples, holder_ranks, ranks, trained, len(held_out) - len(known))


def _known_to(labels: Labels, parts: Sequence[Triples], source: Labels) -> list[Triples]:
    """Convert triples from the ids of `source` to `labels`, without those that these lack."""
    translated = (labels.translated(part, source) for part in parts)
    return [part if (part >= 0).all() else part[(part >= 0).all(axis=1)] for part in translated]


def _ranks(
    model: TrainedModel, triples: Triples, facts: Sequence[Triples], among: Ids, reporter: Reporter
) -> NDArray[np.float64]:
    """Return the filtered ranks [triples, 2] among the sorted entity ids `among`."""
    if not len(triples) or not len(among):
        return np.ones((len(triples), 2))
    scorer = Scorer(engine_for(model.weights, None))
    some = None if len(among) == len(model.labels.entities) else among
    ranks = Ranker(scorer, facts, some).rank(triples, reporter=reporter)
    if model.reranker:
        shortlister = Shortlister(scorer, model.knowing(model.learnt), model.reranker)
        ranks = replace(ranks, ranks=reranked_ranks(shortlister, ranks, facts, some, reporter))
    return ranks.ranks.reshape(2, -1).T
