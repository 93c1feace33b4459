"""What `rerank` adds to a model, and how it reorders a query's shortlist."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.splits.hashing import splitmix64
from embedlab.kge.data.triples import Mask, Triples
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import Scorer, split_into_blocks
from embedlab.kge.prediction.shortlists import (
    EMPTY,
    SHORTLIST,
    EntityQueries,
    Shortlists,
    places_among,
)
from embedlab.kge.reranking.features import Pools, describe, feature_names, pool_size
from embedlab.kge.reranking.ranker import ALL_FOLDS, FOLDS, LearntRanker
from embedlab.kge.rules.rule_set import RuleSet
from embedlab.kge.settings import MAX_BUDGET, MIN_BUDGET
from embedlab.kge.text.model import TextModel

BLOCK_QUERIES = 2048
"""The features of this many queries are held at once."""
_MIN_DIRECT_PRECISION, _IMPLYING_PRECISION = 0.01, 0.5
_SUMMARY, _RANKER, _VALIDATION = "reranker.json", "ranker.safetensors", "ranker_triples.npy"


class _Summary(BaseModel):
    budget: int = Field(ge=MIN_BUDGET, le=MAX_BUDGET)
    has_ranker: bool
    ranks_linked: list[bool]


@dataclass(frozen=True)
class ImpliedLists(Shortlists):
    """Shortlists, in no order, with the answers that an existing link implies."""

    implied: Floats
    """The precision of the rule by which a link implies each candidate, or else 0.

    It is given only where the validation split cannot judge such answers, and so would make the
    calibration underrate them.
    """

    def least_probabilities(self, answers: Ids) -> Floats:
        places = places_among(answers, self.candidates)
        return np.where(places < 0, 0, np.take_along_axis(self.implied, places, axis=1))


@dataclass(frozen=True)
class RerankedLists(ImpliedLists):
    """Shortlists with all the suggestions added, and with the ranker's scores."""

    embedding_scores: Floats
    """The embedding's scores for the candidates, [queries, n]."""
    also: Ids
    """The further answers that the ranker was asked to score, [queries, m]."""
    also_scores: Floats
    shift: Floats
    """Added to the embedding's score, this puts any other answer below these, [queries, 1]."""

    def scores_of(self, answers: Ids, embedding_scores: Floats) -> Floats:
        rated = np.concatenate([self.scores, self.also_scores], axis=1)
        places = places_among(answers, np.concatenate([self.candidates, self.also], axis=1))
        others = np.minimum(embedding_scores + self.shift, _lowest(self.scores) - 1)
        return np.where(places < 0, others, np.take_along_axis(rated, places, axis=1))


@dataclass(frozen=True)
class Reranker:
    """A graph's rules and texts, and the ranker that weighs them against the embedding."""

    rules: RuleSet
    text: TextModel | None
    """This is None unless the model was reranked with an encoder."""
    ranker: LearntRanker | None
    """This is None if the ranker did not beat the embedding, whose order is then kept."""
    ranks_linked: Mask
    """For each relation, whether the ranker scores answers that are linked to the query's entity.

    Many splits never hold out a fact whose two entities the training split links. A ranker would
    learn from them that linked entities are never linked again, so it is not shown such answers.
    """
    validation: Triples
    """The triples that the ranker was fitted on."""

    def rerank(
        self, scorer: Scorer, known: KnownFacts, lists: Shortlists, also: Ids, is_fitted: Mask
    ) -> ImpliedLists:
        """Score the shortlists, the suggestions and the answers `also` [queries, m].

        The queries that `is_fitted` marks are scored out of fold. Without a ranker, the scores stay
        the embedding's, and only the implied answers are added.
        """
        folds = np.where(is_fitted, folds_of(lists.queries), ALL_FOLDS)
        pool = pool_size(self.text)
        shape = lists.queries.size, pool + also.shape[1]
        candidates = np.empty(shape, np.int64)
        scores, embedding_scores, precisions = np.empty((3, *shape), np.float32)
        size = max(BLOCK_QUERIES * pool // shape[1], 1)
        for part in split_into_blocks(np.arange(lists.queries.size), size):
            pools = self.describe(scorer, known, lists.take(part), also[part])
            candidates[part], embedding_scores[part] = pools.candidates, pools.embedding_scores
            scores[part] = self.scores(pools, folds[part])
            precisions[part] = pools.direct_links * pools.is_linked
        implied = np.where(precisions > _IMPLYING_PRECISION, precisions, 0)[:, :pool]
        shared = lists.queries, candidates[:, :pool], scores[:, :pool], lists.known_counts, implied
        if self.ranker is None:
            is_dropped = (np.arange(pool) >= SHORTLIST) & (implied == 0)
            candidates[:, :pool][is_dropped], scores[:, :pool][is_dropped] = EMPTY, -np.inf
            return ImpliedLists(*shared)
        shift = _lowest(scores[:, :pool]) - 1 - _lowest(lists.scores)
        return RerankedLists(*shared, embedding_scores[:, :pool], also, scores[:, pool:], shift)

    def describe(
        self, scorer: Scorer, known: KnownFacts, lists: Shortlists, also: Ids | None = None
    ) -> Pools:
        """Return the pools of `lists`, with the linked answers that the ranker must not judge."""
        pools = describe(scorer, self.rules, self.text, known, lists, also)
        pools.is_linked[self.ranks_linked[lists.queries.relations // 2]] = False
        return pools

    def scores(self, pools: Pools, folds: Ids) -> Floats:
        """Return the final scores [queries, n]: the log-odds against "none of the candidates"."""
        if self.ranker is None:
            return pools.embedding_scores
        scores = self.ranker.scores(pools.features, folds)
        scores[pools.candidates == EMPTY] = -np.inf
        linked = _linked_scores(pools, scores, self.ranker.temperature.item(), pool_size(self.text))
        return np.where(pools.is_linked, linked, scores)

    def save(self, folder: Path) -> None:
        """Write the reranker's files into an existing model folder."""
        self.rules.save(folder)
        summary = _Summary(
            budget=self.rules.budget,
            has_ranker=self.ranker is not None,
            ranks_linked=self.ranks_linked.tolist(),
        )
        write_json(folder / _SUMMARY, summary.model_dump())
        np.save(folder / _VALIDATION, self.validation)
        if self.ranker is not None:
            self.ranker.save(folder / _RANKER)
        if self.text is not None:
            self.text.save(folder)

    @classmethod
    def load(cls, folder: Path, labels: Labels) -> Self | None:
        """Read the reranker in a model's folder, or return None if it has none."""
        if not (folder / _SUMMARY).exists():
            return None
        summary = read_json(folder / _SUMMARY, _Summary)
        if len(summary.ranks_linked) != len(labels.relations):
            raise EmbedlabError("this is not the reranker of this model.", folder / _SUMMARY)
        text = TextModel.load(folder, labels)
        return cls(
            RuleSet.load(folder, labels, summary.budget),
            text,
            LearntRanker.load(folder / _RANKER, feature_names(text))
            if summary.has_ranker
            else None,
            np.array(summary.ranks_linked),
            labels.read_triples(folder / _VALIDATION),
        )


def folds_of(queries: EntityQueries) -> Ids:
    """Return the fold of each query, from a hash of its ids."""
    return (splitmix64(queries.keys.view(np.uint64)) % np.uint64(FOLDS)).astype(np.int64)


def _linked_scores(pools: Pools, scores: Floats, temperature: float, pool: int) -> Floats:
    """Score the candidates as linked ones, which the ranker has not learnt to judge.

    The training split does show how often one link comes with another. So a linked answer gets the
    precision of its one-step rule as its share of the probability. With no such rule, the link says
    nothing, and the answer keeps the share that the embedding gives it. The shares are those among
    the first `pool` candidates.
    """
    logits = np.nan_to_num(temperature * pools.embedding_scores, neginf=-1e30)
    total = np.logaddexp.reduce(logits[:, :pool], axis=1, keepdims=True)
    precisions = pools.direct_links
    has_rule = precisions >= _MIN_DIRECT_PRECISION
    shares = np.where(has_rule, np.log(precisions.clip(min=1e-30)), (logits - total).clip(max=0))
    unlinked = np.where(pools.is_linked, -np.inf, scores)[:, :pool]
    others = np.logaddexp(0, np.logaddexp.reduce(unlinked, axis=1, keepdims=True))
    left_to_others = np.log1p(-precisions[:, :pool].max(axis=1, keepdims=True))
    return np.asarray(shares + others - left_to_others, np.float32)


def _lowest(scores: Floats) -> Floats:
    """Return the lowest finite score of each query, or 0 if it has none, as [queries, 1]."""
    lowest = np.where(np.isfinite(scores), scores, np.inf).min(axis=1, keepdims=True)
    return np.asarray(np.nan_to_num(lowest, posinf=0), np.float32)
