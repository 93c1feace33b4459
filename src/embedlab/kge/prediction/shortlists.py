"""Find each query's shortlist: the new answers that the embedding scores highest.

A shortlist is what a reranker reorders, and what an answer's probability is measured against. It
depends only on the query and the known facts, and not on how a user restricts the answers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.triples import Mask, Triples, blocks_of, is_among, pack_pairs, unpack_pairs
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.known_answers import KnownAnswers
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import PASS_QUERIES, Scorer, split_into_blocks

SHORTLIST = 50
EMPTY = -1
"""This id marks a place that holds no candidate."""


class EntityQueries(NamedTuple):
    """Queries that ask for an entity, as two arrays [queries]."""

    anchors: Ids
    """The entity that each query gives."""
    relations: Ids
    """The directed relation: 2r to ask for a tail of relation r, and 2r + 1 to ask for a head."""

    @classmethod
    def asking(cls, triples: Triples, side: Side) -> Self:
        """Return the query for the `side` of each of `triples`."""
        asks_head = side is Side.HEAD
        anchors = triples[:, 2 if asks_head else 0].astype(np.int64)
        return cls(anchors, 2 * triples[:, 1].astype(np.int64) + asks_head)

    @classmethod
    def answered_by(cls, triples: Triples) -> Self:
        """Return the distinct queries, for either end, that some of `triples` answer."""
        keys = [cls.asking(triples, side).keys for side in Side]
        return cls(*unpack_pairs(np.unique(np.concatenate(keys))))

    @property
    def size(self) -> int:
        return len(self.anchors)

    @property
    def keys(self) -> Ids:
        """One number for each query. Equal queries have equal numbers."""
        return pack_pairs(self.anchors, self.relations)

    def take(self, positions: Ids | Mask | slice) -> "EntityQueries":
        """Return the queries at `positions`."""
        return EntityQueries(self.anchors[positions], self.relations[positions])

    def sample(self, count: int) -> "EntityQueries":
        """Return at most `count` of the queries, the same ones each time, in their order."""
        return self.take(np.sort(np.random.default_rng(0).permutation(self.size)[:count]))

    def sides(self) -> Iterator[tuple[Side, Ids]]:
        """Yield each side, with the positions of the queries that ask for it."""
        yield Side.TAIL, np.flatnonzero(self.relations % 2 == 0)
        yield Side.HEAD, np.flatnonzero(self.relations % 2 == 1)

    def triples(self, answers: Ids) -> Triples:
        """Return the triples [queries, n, 3] that `answers` [queries, n] would complete."""
        anchors, relations = self.anchors[:, None], self.relations[:, None]
        heads = np.where(relations % 2, answers, anchors)
        tails = np.where(relations % 2, anchors, answers)
        return np.stack(np.broadcast_arrays(heads, relations // 2, tails), 2).astype(np.int32)

    def are_among(self, answers: Ids, facts: Sequence[Triples]) -> Mask:
        """Return a mask [queries, n] of the `answers` that complete one of `facts`."""
        found = np.zeros(answers.shape, bool)
        found[answers != EMPTY] = is_among(self.triples(answers)[answers != EMPTY], *facts)
        return found


@dataclass(frozen=True)
class Shortlists:
    """The best new answers to some queries."""

    queries: EntityQueries
    candidates: Ids
    """The answers, [queries, n], with `EMPTY` where a query has fewer."""
    scores: Floats
    """Their scores, [queries, n], with minus infinity at the empty places."""
    known_counts: Ids
    """The number of known answers to each query, [queries]."""

    def take(self, positions: Ids) -> "Shortlists":
        """Return the shortlists of the queries at `positions`."""
        return Shortlists(
            self.queries.take(positions),
            self.candidates[positions],
            self.scores[positions],
            self.known_counts[positions],
        )

    def best(self, count: int) -> tuple[Ids, Floats]:
        """Return the `count` best candidates of each query and their scores, best first."""
        order = np.argsort(-self.scores, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(self.candidates, order, 1), np.take_along_axis(
            self.scores, order, 1
        )

    def scores_of(self, answers: Ids, embedding_scores: Floats) -> Floats:
        """Return the score of any `answers` [queries, m], on the scale of the shortlists."""
        return embedding_scores

    def least_probabilities(self, answers: Ids) -> Floats:
        """Return what the probability of `answers` [queries, m] is known to be at least."""
        return np.zeros(answers.shape, np.float32)


def places_among(answers: Ids, candidates: Ids) -> Ids:
    """Return the place of each of `answers` [queries, m] in its row of `candidates`, or -1."""
    rows = np.arange(len(answers))[:, None]
    keys, wanted = pack_pairs(rows, candidates + 1).ravel(), pack_pairs(rows, answers + 1)
    if not keys.size:
        return np.full(answers.shape, -1)
    order = keys.argsort(kind="stable")
    found = order[keys.searchsorted(wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where((keys[found] == wanted) & (answers != EMPTY), found % candidates.shape[1], -1)


def find_shortlists(scorer: Scorer, known: KnownFacts, queries: EntityQueries) -> Shortlists:
    """Return each query's `SHORTLIST` best answers that are not known or retracted, best first.

    A query's own entity is an answer only if its relation has a known self-loop.
    """
    keys, firsts, repeats = np.unique(queries.keys, return_index=True, return_inverse=True)
    if len(keys) < queries.size:
        return find_shortlists(scorer, known, queries.take(firsts)).take(repeats)
    loops = [block[block[:, 0] == block[:, 2], 1] for block in blocks_of(known.parts)]
    may_loop = np.isin(queries.relations // 2, np.concatenate([np.empty(0, np.int32), *loops]))
    candidates = np.empty((queries.size, SHORTLIST), np.int64)
    scores = np.empty(candidates.shape, np.float32)
    known_counts = np.empty(queries.size, np.int64)
    for side, asking in queries.sides():
        for part in split_into_blocks(asking, PASS_QUERIES):
            anchors, relations = queries.anchors[part], queries.relations[part] // 2
            facts = KnownAnswers(known.parts, anchors, relations, side, None)
            known_counts[part] = facts.counts()
            retracted = KnownAnswers(known.retracted, anchors, relations, side, None)
            barred = np.where(may_loop[part], EMPTY, anchors)
            candidates[part], scores[part] = _best(
                scorer, anchors, relations, side, [facts, retracted], barred
            )
    if np.isnan(scores).any():
        raise EmbedlabError("the model gives scores that are NaN, so they cannot be ranked.")
    candidates[scores == -np.inf] = EMPTY
    return Shortlists(queries, candidates, scores, known_counts)


def _best(
    scorer: Scorer,
    anchors: Ids,
    relations: Ids,
    side: Side,
    excluded: Sequence[KnownAnswers],
    barred: Ids,
) -> tuple[Ids, Floats]:
    """Return the ids and scores [n, SHORTLIST] of the best answers but `excluded` and `barred`."""
    group = scorer.weights.group
    # Each rank fills its own slice and leaves zeros in the others, so that a sum gathers them all.
    all_ids = torch.zeros((len(anchors), group.size, SHORTLIST), dtype=torch.int64)
    all_values = torch.zeros(all_ids.shape, dtype=torch.float32)
    best_ids, best_values = all_ids[:, group.rank], all_values[:, group.rank].fill_(-torch.inf)
    encoded = scorer.ask(anchors, relations, side)
    for ids, rows in scorer.candidates():
        barred_rows = ids.searchsorted(barred).clip(max=len(ids) - 1)
        for positions, values in encoded.against(rows):
            columns = np.flatnonzero(ids[barred_rows[positions]] == barred[positions])
            barred_cells = barred_rows[positions[columns]], columns
            for cells in (barred_cells, *(answers.cells(ids, positions) for answers in excluded)):
                values[tuple(map(scorer.engine.tensor, cells))] = values.new_full((), -torch.inf)
            new_values, new_rows = _top_rows(values)
            joined = torch.cat([best_values[positions], new_values], 1)
            joined_ids = torch.cat([best_ids[positions], torch.from_numpy(ids)[new_rows]], 1)
            best_values[positions], kept = joined.topk(SHORTLIST)
            best_ids[positions] = joined_ids.gather(1, kept)
    values, kept = group.sum(all_values).flatten(1).topk(SHORTLIST)
    return group.sum(all_ids).flatten(1).gather(1, kept).numpy(), scorer.as_scores(values).numpy()


def _top_rows(values: torch.Tensor, run: int = 16) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the highest `values` [n, queries] of each query and their rows, as [queries, k].

    The best k values lie in the k runs of rows that have the highest maxima. Finding the maxima is
    vectorised, and leaves `topk` a small part of the rows.
    """
    count, device = len(values), values.device
    rows = torch.arange(count, device=device).expand(values.shape[1], count)
    if count > 2 * run * SHORTLIST:
        whole = count - count % run
        maxima = values[:whole].unflatten(0, (-1, run)).amax(1)
        runs = maxima.T.contiguous().topk(SHORTLIST, sorted=False).indices
        inside = runs[:, :, None] * run + torch.arange(run, device=device)
        rows = torch.cat([inside.flatten(1), rows[:, whole:]], 1)
    best, places = values.T.gather(1, rows).topk(min(SHORTLIST, count), sorted=False)
    return best.cpu(), rows.gather(1, places).cpu()


def score_answers(
    scorer: Scorer, queries: EntityQueries, answers: Ids, reverse: bool = False
) -> Floats:
    """Return the embedding's score [queries, n] for `answers`, with minus infinity if `EMPTY`.

    With `reverse`, each triple is scored as the answer to the query for its other end.
    """
    scores = np.full(answers.shape, -np.inf, np.float32)
    triples = queries.triples(answers)
    for side, asks_head in ((Side.TAIL, False), (Side.HEAD, True)):
        chosen = (answers != EMPTY) & (queries.relations[:, None] % 2 == (asks_head != reverse))
        scores[chosen] = scorer.triples(triples[chosen], side)
    return scores
