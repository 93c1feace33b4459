"""An epoch's batches, as a pure function of the seed, the epoch and the place in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from embedlab.core.jit import Floats, Ids, kernel
from embedlab.kge.answers import KnownAnswers, ends
from embedlab.kge.graph import Graph
from embedlab.kge.model import Side
from embedlab.kge.recipes import Recipe

STRETCH = 16
"""Batches that are drawn together. A stretch is what a worker is given, and what is reported."""


@dataclass(frozen=True)
class Batch:
    """Chunks of queries. Each is scored against its own answer and its chunk's negatives."""

    side: Side
    anchors: Ids
    """[chunks, n]: the given entities."""
    relations: Ids
    """[chunks, n], or [chunks, 1] for a model that works by relation."""
    answers: Ids
    """[chunks, n]"""
    weights: Floats
    """[chunks, n], zero for padding."""
    negatives: Ids
    """[chunks, m], or [1, m] if all chunks share them."""
    corrections: Floats | None = None
    """[m], added to the negatives' scores."""
    excluded: NDArray[np.bool_] | None = None
    """[chunks, n, m]: the negatives that are true answers."""
    dropout: Floats | None = None
    """[chunks, n, dim], multiplying the given entities."""


class Sampler:
    def __init__(self, graph: Graph, recipe: Recipe, *, by_relation: bool, seed: int) -> None:
        self._recipe, self._by_relation, self._seed = recipe, by_relation, seed
        self._triples, self._weights = graph.train, graph.weights
        if recipe.reciprocal:
            reverse = graph.train[:, ::-1] + np.array([0, len(graph.labels.relations), 0], np.int32)
            self._triples = np.concatenate([graph.train, reverse])
            self._weights = None if graph.weights is None else np.tile(graph.weights, 2)
        self.examples = len(self._triples)
        self._entities = len(graph.labels.entities)
        self._sides = [Side.TAIL] if recipe.reciprocal else [Side.TAIL, Side.HEAD]
        shares_candidates = recipe.loss == "softmax"
        batch_size = min(recipe.batch_size, self.examples)
        one_chunk = shares_candidates and not by_relation
        self._chunk_size = batch_size if one_chunk else min(recipe.chunk_size, batch_size)
        self._batch_chunks = batch_size // self._chunk_size
        self._candidates = {
            side: _Candidates(*ends(self._triples, side), self._entities, batch_size, recipe)
            for side in (self._sides if shares_candidates else [])
        }
        groups = np.bincount(self._triples[:, 1]) if by_relation else np.array([self.examples])
        self._group_sizes, self._group_chunks = groups, -(-groups // self._chunk_size)
        self.stretches = math.ceil(self._group_chunks.sum() / (self._batch_chunks * STRETCH))
        # Drawing a mask for each batch would cost more than the step. A batch gets a window of these.
        draws = np.random.default_rng(seed).random(2 * batch_size * recipe.dim, dtype=np.float32)
        self._masks = (draws >= recipe.dropout) / np.float32(1 - recipe.dropout)
        self._epoch, self._chunks = 0, np.empty(0, np.int64)

    def batches(self, epoch: int, stretch: int) -> Iterator[Batch]:
        """Over an epoch's stretches, every example appears once."""
        if epoch != self._epoch:
            self._epoch, self._chunks = epoch, self._shuffle(epoch)
        rng = np.random.default_rng([self._seed, epoch, 1 + stretch])
        size = self._batch_chunks
        chunks = self._chunks[stretch * STRETCH * size : (stretch + 1) * STRETCH * size]
        weights = (chunks >= 0).astype(np.float32)
        examples = np.where(chunks >= 0, chunks, chunks[:, :1])
        if self._weights is not None:
            weights *= self._weights[examples]
        columns = self._triples.take(examples, axis=0).transpose(2, 0, 1)
        heads, relations, tails = np.ascontiguousarray(columns, dtype=np.int64)
        if self._by_relation:
            relations = relations[:, :1].copy()
        for index, start in enumerate(range(0, len(chunks), size)):
            at = slice(start, start + size)
            side = self._sides[(epoch + index) % len(self._sides)]
            anchors, answers = (
                (heads[at], tails[at]) if side is Side.TAIL else (tails[at], heads[at])
            )
            shape = (1 if self._candidates else len(anchors), self._recipe.negatives)
            negatives = rng.integers(self._entities, size=shape)
            dropout = self._dropout(anchors, rng) if self._recipe.dropout else None
            batch = Batch(
                side, anchors, relations[at], answers, weights[at], negatives, dropout=dropout
            )
            yield self._candidates[side].complete(batch, rng) if self._candidates else batch

    def _shuffle(self, epoch: int) -> Ids:
        """[chunks, chunk_size] examples. The last chunk of each group is padded with -1."""
        rng = np.random.default_rng([self._seed, epoch, 0])
        order = rng.permutation(self.examples)
        if self._by_relation:
            order = order[np.argsort(self._triples[order, 1], kind="stable")]
        padding = self._group_chunks * self._chunk_size - self._group_sizes
        padded = np.insert(order, np.repeat(self._group_sizes.cumsum(), padding), -1)
        chunks = padded.reshape(-1, self._chunk_size)
        return rng.permutation(chunks) if self._by_relation else chunks

    def _dropout(self, anchors: Ids, rng: np.random.Generator) -> Floats:
        size = anchors.size * self._recipe.dim
        start = rng.integers(len(self._masks) - size)
        window: Floats = self._masks[start : start + size].reshape(*anchors.shape, -1)
        return window


class _Candidates:
    """The sampled softmax's candidates: the batch's own answers and the uniform draws."""

    def __init__(
        self,
        anchors: Ids,
        relations: Ids,
        answers: Ids,
        entities: int,
        batch_size: int,
        recipe: Recipe,
    ) -> None:
        self._known = KnownAnswers(anchors, relations, answers)
        self._mask_known = recipe.mask_known
        self._everyone = recipe.negatives >= entities
        share = np.bincount(answers, minlength=entities) / len(answers)
        missed = (1 - share) ** batch_size * (1 - 1 / entities) ** recipe.negatives
        chance = np.ones(entities) if self._everyone else 1 - missed
        self._corrections = -np.log(chance).astype(np.float32)
        self._columns = np.full(entities, -1, np.int32)

    def complete(self, batch: Batch, rng: np.random.Generator) -> Batch:
        answers = batch.answers.ravel()
        if self._everyone:
            drawn = np.arange(len(self._columns))
        elif batch.relations.shape == batch.anchors.shape:
            drawn = np.concatenate([answers, batch.negatives[0]])
        else:
            # The answers of a few relations are not the fair sample that the corrections assume.
            drawn = np.concatenate(
                [rng.choice(self._known.answers, len(answers)), batch.negatives[0]]
            )
        relations = np.broadcast_to(batch.relations, batch.anchors.shape).ravel()
        if self._mask_known:
            starts, stops = self._known.spans(batch.anchors.ravel(), relations)
        else:
            starts = stops = np.zeros_like(answers)
        candidates, excluded = _distinct_and_true(
            drawn, answers, self._known.answers, starts, stops, self._columns
        )
        return replace(
            batch,
            negatives=candidates[None],
            corrections=self._corrections[candidates],
            excluded=excluded.reshape(*batch.anchors.shape, -1),
        )


@kernel
def _distinct_and_true(
    drawn: Ids,
    answers: Ids,
    known: NDArray[np.int32],
    starts: Ids,
    stops: Ids,
    columns: NDArray[np.int32],
) -> tuple[Ids, NDArray[np.bool_]]:
    """The distinct entities drawn, and which are true for each query. `columns` is left all -1."""
    candidates, count = np.empty_like(drawn), 0
    for entity in drawn:
        if columns[entity] < 0:
            columns[entity], candidates[count] = count, entity
            count += 1
    true = np.zeros((len(answers), count), np.bool_)
    for query, answer in enumerate(answers):
        if columns[answer] >= 0:
            true[query, columns[answer]] = True
        for place in range(starts[query], stops[query]):
            if columns[known[place]] >= 0:
                true[query, columns[known[place]]] = True
    columns[candidates[:count]] = -1
    return candidates[:count], true
