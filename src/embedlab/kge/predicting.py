"""Completing triples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError
from embedlab.core.jit import Floats, Ids
from embedlab.kge.answers import KnownAnswers, ends
from embedlab.kge.labels import Labels
from embedlab.kge.model import Side
from embedlab.kge.scoring import PASS_QUERIES, Scorer, in_blocks
from embedlab.kge.triples import Triples, is_among

ASKED = -1
_HEAD, _RELATION, _TAIL = range(3)


class Query(NamedTuple):
    """Ids, with `ASKED` for at most one of them."""

    head: int
    relation: int
    tail: int

    @classmethod
    def of(
        cls,
        labels: Labels,
        head: str | None,
        relation: str | None,
        tail: str | None,
        path: Path | None = None,
        line: int | None = None,
    ) -> Self:
        if [head, relation, tail].count(None) > 1:
            raise EmbedlabError("give at least two of head, relation and tail.", path, line)
        return cls(
            ASKED if head is None else labels.entity(head, path, line),
            ASKED if relation is None else labels.relation(relation, path, line),
            ASKED if tail is None else labels.entity(tail, path, line),
        )


@dataclass(frozen=True)
class Prediction:
    """One answer to a query."""

    head: str | None
    """The query's head, or None if that was asked for."""
    relation: str | None
    """Likewise its relation."""
    tail: str | None
    """Likewise its tail."""
    rank: int | None
    """From 1. None for a whole triple, which is only scored."""
    label: str
    """The answer. For a whole triple, its tail."""
    score: float
    """Higher is better. It orders one query's answers, and is no probability."""
    known: bool
    """Whether the graph holds this fact, in any split."""


class _Answers(NamedTuple):
    """Some of one query's candidates."""

    position: int
    ids: Ids
    scores: Floats
    known: NDArray[np.bool_]


class Predictor:
    def __init__(self, scorer: Scorer, labels: Labels, facts: Sequence[Triples]) -> None:
        self._scorer, self._labels, self._facts = scorer, labels, facts

    def predict(
        self,
        queries: Sequence[Query],
        *,
        top: int,
        candidates: str | list[str] | None = None,
        relations: Sequence[str] | None = None,
        include_known: bool = False,
    ) -> list[Prediction]:
        """Each query's `top` answers, kept to a type or list of `candidates` and `relations`."""
        if top < 1:
            raise EmbedlabError("`top` must be at least 1.")
        labels = self._labels
        among = None if candidates is None else labels.among(candidates)
        kept = np.unique([labels.relation(name) for name in relations]) if relations else None
        table = np.array(queries, dtype=np.int32).reshape(-1, 3)
        found: list[list[Prediction]] = [[] for _ in queries]
        for part in (_HEAD, _RELATION, _TAIL):
            positions = np.flatnonzero(table[:, part] == ASKED)
            if part == _RELATION:
                answered = self._relations(table, positions, kept)
            else:
                side = Side.TAIL if part else Side.HEAD
                answered = (
                    answers
                    for block in in_blocks(positions, PASS_QUERIES)
                    for answers in self._entities(table, block, side, among)
                )
            best: dict[int, _Answers] = {}
            for answers in answered:
                best[answers.position] = _best(
                    answers, best.get(answers.position), top, include_known
                )
            for position, answers in best.items():
                found[position] = [
                    self._prediction(queries[position], index + 1, answers, index)
                    for index in range(len(answers.ids))
                ]
        for answers in self._triples(table, np.flatnonzero((table != ASKED).all(axis=1))):
            found[answers.position] = [
                self._prediction(queries[answers.position], None, answers, 0)
            ]
        return [prediction for predictions in found for prediction in predictions]

    def _entities(
        self, table: Triples, positions: Ids, side: Side, among: Ids | None
    ) -> Iterator[_Answers]:
        anchors, relations, _ = ends(table[positions], side)
        facts = KnownAnswers(self._facts, anchors, relations, side, among)
        queries = self._scorer.ask(anchors, relations, side)
        for ids, rows in self._scorer.candidates(among):
            for block, values in queries.against(rows):
                scores = self._scorer.as_scores(values).T.contiguous().cpu().numpy()
                known = np.zeros(scores.shape, bool)
                known.T[facts.cells(ids, block)] = True
                for query, position in enumerate(positions[block]):
                    yield _Answers(position, ids, scores[query], known[query])

    def _relations(self, table: Triples, positions: Ids, among: Ids | None) -> Iterator[_Answers]:
        ids = np.arange(len(self._labels.relations)) if among is None else among
        for block in in_blocks(positions, 256):
            triples = np.repeat(table[block], len(ids), axis=0)
            triples[:, _RELATION] = np.tile(ids, len(block))
            scores = self._scorer.triples(triples).reshape(len(block), -1)
            known = is_among(triples, *self._facts).reshape(len(block), -1)
            yield from (_Answers(p, ids, scores[i], known[i]) for i, p in enumerate(block))

    def _triples(self, table: Triples, positions: Ids) -> Iterator[_Answers]:
        triples = table[positions]
        tails = triples[:, _TAIL, None].astype(np.int64)
        scores = self._scorer.triples(triples)[:, None]
        known = is_among(triples, *self._facts)[:, None]
        return (_Answers(p, tails[i], scores[i], known[i]) for i, p in enumerate(positions))

    def _prediction(
        self, query: Query, rank: int | None, answers: _Answers, index: int
    ) -> Prediction:
        entities, relations = self._labels.entities, self._labels.relations
        head, relation, tail = (
            None if part == ASKED else names[part]
            for part, names in zip(query, (entities, relations, entities), strict=True)
        )
        label = (relations if relation is None else entities)[answers.ids[index]]
        score = float(str(answers.scores[index]))  # the digits of a float32, and no more
        return Prediction(head, relation, tail, rank, label, score, bool(answers.known[index]))


def _best(answers: _Answers, earlier: _Answers | None, top: int, include_known: bool) -> _Answers:
    """The `top` of both, best first. Of equal scores, the earlier comes first."""
    if np.isnan(answers.scores).any():
        raise EmbedlabError("the model gives scores that are not numbers.")
    places = np.flatnonzero(~answers.known | include_known)
    if len(places) > top:
        costs = -answers.scores[places]
        places = places[costs <= np.partition(costs, top - 1)[top - 1]]
    columns: list[NDArray[Any]] = [
        answers.ids[places],
        answers.scores[places],
        answers.known[places],
    ]
    if earlier is not None:
        before: list[NDArray[Any]] = [earlier.ids, earlier.scores, earlier.known]
        columns = [np.concatenate(both) for both in zip(before, columns, strict=True)]
    order = np.argsort(-columns[1], kind="stable")[:top]
    return _Answers(answers.position, *(column[order] for column in columns))
