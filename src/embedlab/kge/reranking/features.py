"""Describe each candidate answer by the features that the ranker learns from.

They see only the embedding, the texts and the facts in the adjacency, so no held-out fact reaches
them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.triples import Mask
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlists import (
    EMPTY,
    SHORTLIST,
    EntityQueries,
    Shortlists,
    score_answers,
)
from embedlab.kge.reranking.similarities import SIMILARITIES, similarities
from embedlab.kge.rules.adjacency import Adjacency
from embedlab.kge.rules.evidence import DIRECT_LINK, EVIDENCE, gather_evidence
from embedlab.kge.rules.rule_set import RuleSet
from embedlab.kge.text.model import TextModel

RULE_CANDIDATES, TEXT_CANDIDATES = 50, 50
"""The rules, and the texts if there are any, add up to this many candidates to the shortlist."""

_RELATIVE = (
    "best_path",
    "all_paths",
    "path_flow",
    "all_walks",
    "all_query_constants",
    "all_answer_constants",
)
FEATURES = (
    "score",
    "score_below_best",
    "reverse_score",
    "reverse_score_below_best",
    *EVIDENCE[:DIRECT_LINK],
    *(f"{name}_of_best" for name in _RELATIVE),
    *SIMILARITIES,
    "answer_degree",
    "answer_frequency",
    "is_query_entity",
    "query_degree",
    "known_answers",
    "answers_per_query",
    "queries_per_answer",
)
TEXT_FEATURES = (
    "text_score",
    "text_score_below_best",
    "text_log_share",
    "reverse_text_score",
    "reverse_text_score_below_best",
    *(f"text_{name}" for name in SIMILARITIES),
    "query_has_text",
    "answer_has_text",
)


def feature_names(text: TextModel | None) -> tuple[str, ...]:
    """Return the names of the ranker's inputs, in order."""
    return FEATURES + TEXT_FEATURES if text else FEATURES


def pool_size(text: TextModel | None) -> int:
    """Return the number of candidates that a query has, besides any that were asked about."""
    return SHORTLIST + RULE_CANDIDATES + (TEXT_CANDIDATES if text else 0)


@dataclass(frozen=True)
class Pools:
    """The candidates that the ranker orders for some queries. Each array starts [queries, n]."""

    candidates: Ids
    """The embedding's shortlist, the texts' and rules' suggestions, and any that were asked for."""
    embedding_scores: Floats
    features: Floats
    """The values of `feature_names`, [queries, n, features]."""
    is_linked: Mask
    """Whether another fact already links each answer to the query's entity.

    `Reranker.describe` marks only those that the ranker must not judge.
    """
    direct_links: Floats
    """The precision of the best rule that derives each answer from such a link, or 0."""

    def take(self, positions: Ids | Mask) -> "Pools":
        """Return the pools of the queries at `positions`."""
        return Pools(*(array[positions] for array in vars(self).values()))

    @staticmethod
    def joined(parts: Iterable["Pools"]) -> "Pools":
        """Return the pools of all the queries of `parts`."""
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return Pools(*map(np.concatenate, arrays))


def describe(
    scorer: Scorer,
    rules: RuleSet,
    text: TextModel | None,
    known: KnownFacts,
    lists: Shortlists,
    also: Ids | None = None,
) -> Pools:
    """Add the texts' and the rules' suggestions to `lists`, and describe every candidate.

    `also` [queries, m] are further answers to describe, such as known ones. They come last, and do
    not change the others' features.
    """
    queries, graph = lists.queries, known.adjacency
    also = np.empty((queries.size, 0), np.int64) if also is None else also
    listed = lists.candidates
    if text:
        suggestions = text.suggest(graph, queries, listed, TEXT_CANDIDATES)
        listed = np.concatenate([listed, suggestions.candidates], axis=1)
    candidates, evidence = gather_evidence(rules, graph, *queries, listed, RULE_CANDIDATES, also)
    # The rules often derive a retracted fact, and the texts may suggest one. Its place stays empty.
    suggested = np.s_[:, SHORTLIST : pool_size(text)]
    is_retracted = queries.are_among(candidates[suggested], known.retracted)
    candidates[suggested][is_retracted], evidence[suggested][is_retracted] = EMPTY, 0
    added = candidates[:, SHORTLIST:]
    scores = np.concatenate([lists.scores, score_answers(scorer, queries, added)], axis=1)
    is_empty = candidates == EMPTY
    anchors, relations = queries.anchors[:, None], queries.relations[:, None]
    answers, inverses = np.broadcast_arrays(np.where(is_empty, anchors, candidates), relations ^ 1)
    # A known answer's own fact is not counted, so that it does not vouch for itself.
    own_fact = graph.has_edges(anchors, relations, answers)
    columns: dict[str, NDArray[Any]] = {
        "score": scores,
        "reverse_score": score_answers(scorer, queries, candidates, reverse=True),
        **dict(zip(EVIDENCE, np.moveaxis(evidence, 2, 0), strict=True)),
        **similarities(scorer.weights.entities.numpy(), graph, *queries, answers),
        "answer_degree": graph.degrees(answers) - own_fact,
        "answer_frequency": graph.answer_counts(answers, inverses) - own_fact,
        "is_query_entity": answers == anchors,
        "query_degree": graph.degrees(anchors) - own_fact,
        "known_answers": lists.known_counts[:, None] - own_fact,
        "answers_per_query": graph.mean_sizes[relations],
        "queries_per_answer": graph.mean_sizes[relations ^ 1],
    }
    if text:
        columns |= _text_columns(text, graph, queries, answers, suggestions.log_total)

    def best(name: str, least: float) -> Floats:
        values = np.where(is_empty, -np.inf, columns[name])[:, : pool_size(text)]
        highest: Floats = values.max(axis=1, keepdims=True)
        return np.where(highest > least, highest, np.float32(max(least, 0)))

    for name in [name for name in columns if name.endswith("score")]:
        columns[f"{name}_below_best"] = columns[name] - best(name, -np.inf)
    columns |= {f"{name}_of_best": columns[name] / best(name, 1e-6) for name in _RELATIVE}
    names = feature_names(text)
    features = np.empty((*candidates.shape, len(names)), np.float32)
    for index, name in enumerate(names):
        features[:, :, index] = columns[name]
    features[is_empty] = 0
    is_linked = graph.are_linked(anchors, relations, answers)
    return Pools(candidates, scores, features, is_linked, evidence[:, :, DIRECT_LINK].copy())


def _text_columns(
    text: TextModel, graph: Adjacency, queries: EntityQueries, answers: Ids, log_total: Floats
) -> dict[str, NDArray[Any]]:
    """Return the `TEXT_FEATURES` of `answers` [queries, n], but for those relative to the best."""
    anchors, relations = queries.anchors[:, None], queries.relations[:, None]
    scores = text.logits(graph, anchors, relations, answers)
    cosines = similarities(text.vectors.matrix, graph, *queries, answers)
    return {
        "text_score": scores,
        "text_log_share": scores - log_total,
        "reverse_text_score": text.logits(graph, answers, relations ^ 1, anchors),
        **{f"text_{name}": values for name, values in cosines.items()},
        "query_has_text": text.vectors.has_text[anchors],
        "answer_has_text": text.vectors.has_text[answers],
    }
