"""Make the shortlists of any model: the embedding's own, or those that its reranker reorders."""

import numpy as np

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.triples import Triples, is_among
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlists import (
    EntityQueries,
    Shortlists,
    find_shortlists,
    score_answers,
)
from embedlab.kge.reranking.reranker import Reranker


class Shortlister:
    """Finds the best new answers to queries, given some known facts."""

    def __init__(self, scorer: Scorer, known: KnownFacts, reranker: Reranker | None = None) -> None:
        self.scorer, self.known, self.reranker = scorer, known, reranker

    @property
    def reorders(self) -> bool:
        """Return whether a ranker changes the embedding's order."""
        return self.reranker is not None and self.reranker.ranker is not None

    def lists(
        self, queries: EntityQueries, also: Ids | None = None, scored: Triples | None = None
    ) -> Shortlists:
        """Return the shortlists of `queries`.

        A reranker scores the answers `also` [queries, m] too, even if they are known. `scored` are
        the triples that the lists will be judged by. Those that the ranker was fitted on have their
        queries answered out of fold.
        """
        lists = find_shortlists(self.scorer, self.known, queries)
        if self.reranker is None:
            return lists
        is_fitted = np.zeros(queries.size, bool)
        if scored is not None:
            fitted = scored[is_among(scored, self.reranker.validation)]
            is_fitted = np.isin(queries.keys, EntityQueries.answered_by(fitted).keys)
        also = np.empty((queries.size, 0), np.int64) if also is None else also
        return self.reranker.rerank(self.scorer, self.known, lists, also, is_fitted)

    def rate(
        self, queries: EntityQueries, answers: Ids, scored: Triples | None = None
    ) -> tuple[Shortlists, Floats]:
        """Return the shortlists of `queries`, and the score of their `answers` [queries, m]."""
        lists = self.lists(queries, answers, scored)
        return lists, lists.scores_of(answers, score_answers(self.scorer, queries, answers))
