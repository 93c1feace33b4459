"""Answer link prediction queries with the best entities or relations, and say how sure and why.

A query leaves out the head, the relation or the tail of a triple. A complete triple is scored.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Ids
from embedlab.kge.data.triples import Mask, Triples
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.queries import ASKED, Prediction, Query
from embedlab.kge.prediction.restrictions import Restrictions
from embedlab.kge.prediction.schema import Schema
from embedlab.kge.prediction.scoring import PASS_QUERIES, split_into_blocks
from embedlab.kge.prediction.search import best_entities, best_relations
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.prediction.shortlists import (
    EMPTY,
    SHORTLIST,
    EntityQueries,
    Shortlists,
    places_among,
)
from embedlab.kge.prediction.top_answers import Answers
from embedlab.kge.probabilities.calibration import Calibration
from embedlab.kge.reranking.reranker import RerankedLists
from embedlab.kge.rules.reasons import Explainer
from embedlab.numeric.logistic import Doubles

_HEAD, _RELATION, _TAIL = range(3)
_PASS_TRIPLES = 2**18
"""This many triples are scored at once, for relation queries."""

_Rated = tuple[Answers, Doubles | None]
"""Some answers, and their probabilities [queries, n] if the model is calibrated."""


@dataclass(frozen=True)
class Predictor:
    """Answers queries with a trained model.

    The Python API, the command line and served models all use it, so they have the same defaults.
    """

    shortlister: Shortlister
    ruled_out: Sequence[Triples]
    """These have a probability of 0, and are no answers unless a query is `unrestricted`."""
    schema: Schema
    calibration: Calibration | None
    explainer: Callable[[Ids], Explainer]
    """Returns an explainer that has the rules for the given relations."""

    def predict(
        self,
        queries: Sequence[Query],
        *,
        top: int,
        candidates: str | list[str] | None = None,
        relations: Sequence[str] | None = None,
        include_known: bool = False,
        symmetric: Sequence[str] | None = None,
        unrestricted: bool = False,
        explain: bool = False,
    ) -> list[Prediction]:
        """Return the `top` answers to each query, as one list in the order of the queries.

        Known facts are left out unless `include_known` is set. The reverse of a fact counts as
        known if the graph shows that its relation is symmetric, or if `symmetric` lists the
        relation.

        An answer must fit the types that the relation takes, unless `candidates` (a type or a list
        of entities) or `relations` say what to choose from. It may link an entity to itself only if
        the relation has self-loops, and must not be a false or deleted fact. `unrestricted` turns
        off these rules. `explain` adds each answer's reasons.
        """
        if top < 1:
            raise EmbedlabError("`top` must be at least 1.")
        known = self.shortlister.known
        table = np.array(queries, dtype=np.int32).reshape(-1, 3)
        relation_ids = self._relation_ids(relations) if relations else None
        is_symmetric = self.schema.symmetric(self._involved(table, relation_ids))
        is_symmetric[self._relation_ids(symmetric or [])] = True
        restrictions = Restrictions(
            known.labels,
            known.parts,
            [] if unrestricted else self.ruled_out,
            self.schema,
            is_symmetric,
            None if candidates is None else known.labels.among(candidates),
            relation_ids,
            include_known,
            unrestricted,
        )
        by_query: list[list[Prediction]] = [[] for _ in queries]
        as_predictions = self._namer()
        for positions, rated in self._answer_batches(table, top, restrictions):
            for index, position in enumerate(positions):
                by_query[position] = as_predictions(Query(*table[position].tolist()), rated, index)
        if explain:
            by_query = list(self._explained(table, by_query))
        return [prediction for predictions in by_query for prediction in predictions]

    def _involved(self, table: Triples, candidate_relations: Ids | None) -> Ids:
        """Return every relation that the queries `table` [n, 3] can involve."""
        involved = np.unique(table[:, _RELATION]).astype(np.int64)
        if ASKED not in involved:
            return involved
        if candidate_relations is None:
            return np.arange(len(self.shortlister.known.labels.relations))
        return np.union1d(involved[involved != ASKED], candidate_relations)

    def _relation_ids(self, names: Sequence[str]) -> Ids:
        names = [names] if isinstance(names, str) else names
        labels = self.shortlister.known.labels
        return np.unique([labels.relation(name) for name in names]).astype(np.int64)

    def _answer_batches(
        self, table: Triples, top: int, restrictions: Restrictions
    ) -> Iterator[tuple[Ids, _Rated]]:
        """Answer the queries `table` [n, 3] in batches, yielding their positions and answers."""
        for part, side in ((_HEAD, Side.HEAD), (_TAIL, Side.TAIL)):
            asking = np.flatnonzero(table[:, part] == ASKED)
            # Sort by relation, so that consecutive queries can reuse the relation's type mask.
            asking = asking[np.argsort(table[asking, _RELATION], kind="stable")]
            for positions in split_into_blocks(asking, PASS_QUERIES):
                yield positions, self._entities(table[positions], side, top, restrictions)
        asking = np.flatnonzero(table[:, _RELATION] == ASKED)
        size = max(1, _PASS_TRIPLES // len(restrictions.labels.relations))
        for positions in split_into_blocks(asking, size):
            yield positions, self._relations(table[positions], top, restrictions)
        complete = np.flatnonzero((table != ASKED).all(axis=1))
        # Sorted, the triples that share a head and a relation also share one shortlist.
        complete = complete[np.lexsort(table[complete, :_TAIL].T)]
        for positions in split_into_blocks(complete, PASS_QUERIES):
            yield (
                positions,
                self._triples(table[positions], restrictions.is_known(table[positions])),
            )

    def _entities(self, table: Triples, side: Side, top: int, restrictions: Restrictions) -> _Rated:
        """Answer queries that all ask for `side`."""
        shortlister, queries = self.shortlister, EntityQueries.asking(table, side)
        if not shortlister.reorders:
            answers = best_entities(shortlister.scorer, table, side, top, restrictions)
            if self.calibration is None:
                return answers, None
            lists = shortlister.lists(queries)
        else:
            wide = max(top, SHORTLIST)
            answers = best_entities(shortlister.scorer, table, side, wide, restrictions)
            also = self._known_answers(queries, answers) if restrictions.include_known else None
            lists = shortlister.lists(queries, also)
            assert isinstance(lists, RerankedLists)
            answers = _reranked(answers, lists, top, restrictions)
        return answers, self._probabilities(lists, answers)

    def _known_answers(self, queries: EntityQueries, by_embedding: Answers) -> Ids:
        """Return known answers [queries, m] for the ranker to score, since no shortlist has them.

        A query with very many gets a shortlist's worth, and those that the embedding prefers.
        """
        graph = self.shortlister.known.adjacency
        rows = [
            np.union1d(graph.answers(anchor, relation)[:SHORTLIST], ids[is_known])
            for anchor, relation, ids, is_known in zip(
                *queries, by_embedding.ids, by_embedding.is_known, strict=True
            )
        ]
        known = np.full((queries.size, max(map(len, rows))), EMPTY)
        for padded, row in zip(known, rows, strict=True):
            padded[: len(row)] = row
        return known

    def _relations(self, table: Triples, top: int, restrictions: Restrictions) -> _Rated:
        """Answer queries for the relation. They are in the embedding's order."""
        answers = best_relations(self.shortlister.scorer, table, top, restrictions)
        if self.calibration is None:
            return answers, None
        queries, places = np.nonzero(answers.ids != EMPTY)
        probabilities = np.zeros(answers.ids.shape)
        for part in split_into_blocks(np.arange(len(queries)), PASS_QUERIES):
            cells = queries[part], places[part]
            triples = table[queries[part]]
            triples[:, _RELATION] = answers.ids[cells]
            _, found = self._triples(triples, answers.is_known[cells])
            probabilities[cells] = np.asarray(found)[:, 0]
        return answers, probabilities

    def _triples(self, triples: Triples, is_known: Mask) -> _Rated:
        """Score complete `triples` [n, 3]. The only answer to each is its own tail."""
        tails, lists = triples[:, _TAIL, None].astype(np.int64), None
        if self.calibration is None and not self.shortlister.reorders:
            scores = self.shortlister.scorer.triples(triples)[:, None]
        else:
            lists, scores = self.shortlister.rate(EntityQueries.asking(triples, Side.TAIL), tails)
        if np.isnan(scores).any():
            raise EmbedlabError("the model gives scores that are NaN, so they cannot be ranked.")
        answers = Answers(tails, scores, is_known[:, None])
        return answers, None if lists is None else self._probabilities(lists, answers)

    def _probabilities(self, lists: Shortlists, answers: Answers) -> Doubles | None:
        if self.calibration is None:
            return None
        probabilities = self.calibration.probabilities(lists, answers.ids, answers.scores)
        probabilities[lists.queries.are_among(answers.ids, self.ruled_out)] = 0
        return probabilities

    def _namer(self) -> Callable[[Query, _Rated, int], list[Prediction]]:
        """Return a function that makes the predictions for one query of a batch."""
        labels = self.shortlister.known.labels
        # Cache the labels, so that all answers with the same label share one string.
        entity = cache(lambda index: (labels.entities[index], labels.names[index]))
        relation = cache(lambda index: (labels.relations[index], labels.relation_names[index]))

        def as_predictions(query: Query, rated: _Rated, row: int) -> list[Prediction]:
            (ids, scores, is_known), probabilities = rated
            parts = zip(query, (entity, relation, entity), strict=True)
            head, name, tail = (None if part == ASKED else find(part)[0] for part, find in parts)
            predictions = []
            for place in np.flatnonzero(ids[row] != EMPTY).tolist():
                label, answer_name = (relation if name is None else entity)(int(ids[row, place]))
                prediction = Prediction(
                    head,
                    name,
                    tail,
                    place + 1 if ASKED in query else None,
                    label,
                    # Going through text keeps only a float32's digits: 0.1, not 0.10000000149.
                    float(str(scores[row, place])),
                    bool(is_known[row, place]),
                    answer_name,
                    None if probabilities is None else float(f"{probabilities[row, place]:.4g}"),
                )
                predictions.append(prediction)
            return predictions

        return as_predictions

    def _explained(
        self, table: Triples, by_query: list[list[Prediction]]
    ) -> Iterator[list[Prediction]]:
        """Yield each query's predictions again, with their reasons."""
        labels = self.shortlister.known.labels
        names = {p.relation or p.label for predictions in by_query for p in predictions}
        explainer = self.explainer(self._relation_ids(sorted(names)))
        for (head, relation, tail), predictions in zip(table.tolist(), by_query, strict=True):
            if relation == ASKED:
                relations = (labels.relation(prediction.label) for prediction in predictions)
                found = [explainer.explain(head, 2 * each, [tail])[0] for each in relations]
            else:
                answers = [labels.entity(prediction.label) for prediction in predictions]
                query = (tail, 2 * relation + 1) if head == ASKED else (head, 2 * relation)
                found = explainer.explain(*query, answers)
            yield [
                replace(prediction, reasons=reasons, similar=similar)
                for prediction, (reasons, similar) in zip(predictions, found, strict=True)
            ]


def _reranked(
    by_embedding: Answers, lists: RerankedLists, top: int, restrictions: Restrictions
) -> Answers:
    """Return the `top` of the reranked candidates, followed by the embedding's other answers."""
    also = np.where(places_among(lists.also, lists.candidates) < 0, lists.also, EMPTY)
    rated = np.concatenate([lists.candidates, also], axis=1)
    allowed, known = restrictions.check(lists.queries, rated)
    others = np.where(places_among(by_embedding.ids, rated) < 0, by_embedding.ids, EMPTY)
    ids = np.concatenate([np.where(allowed, rated, EMPTY), others], axis=1)
    other_scores = lists.scores_of(others, by_embedding.scores)
    scores = np.concatenate([lists.scores, lists.also_scores, other_scores], axis=1)
    scores[ids == EMPTY] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    is_known = np.concatenate([known, by_embedding.is_known], axis=1)
    best = np.arange(len(order))[:, None], order
    return Answers(ids[best], scores[best], is_known[best])
