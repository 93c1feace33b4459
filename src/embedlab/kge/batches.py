"""An epoch's batches, as a pure function of the seed, the epoch and the place in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from embedlab.core.jit import Floats, Ids
from embedlab.kge.answers import ends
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
    own_columns: Ids | None = None
    """[chunks, n, 2], with `corrections`: where a query's entity and its answer stand among the
    negatives, or -1. The first is not corrected, and the second is no negative."""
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
            side: _Candidates(ends(self._triples, side)[2], self._entities, batch_size, recipe)
            for side in (self._sides if shares_candidates else [])
        }
        groups = np.bincount(self._triples[:, 1]) if by_relation else np.array([self.examples])
        self._group_sizes, self._group_chunks = groups, -(-groups // self._chunk_size)
        self.stretches = math.ceil(self._group_chunks.sum() / (self._batch_chunks * STRETCH))
        # Drawing a mask would cost more than a step, so each batch gets a window of these.
        draws = np.random.default_rng(seed).random(2 * batch_size * recipe.dim, dtype=np.float32)
        self._masks = ((draws >= recipe.dropout) / (1 - recipe.dropout)).astype(np.float32)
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
            yield self._candidates[side].complete(batch) if self._candidates else batch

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
    """The sampled softmax's candidates: a batch's worth of answers, and the uniform draws."""

    def __init__(self, answers: Ids, entities: int, batch_size: int, recipe: Recipe) -> None:
        self._reciprocal = recipe.reciprocal
        self._everyone = recipe.negatives >= entities
        share = np.bincount(answers, minlength=entities) / len(answers)
        missed = (1 - share) ** batch_size * (1 - 1 / entities) ** recipe.negatives
        chance = np.ones(entities) if self._everyone else 1 - missed
        self._corrections = -np.log(chance).astype(np.float32)

    def complete(self, batch: Batch) -> Batch:
        if self._everyone:
            candidates = np.arange(len(self._corrections))
        else:
            # With reciprocals, the given entities are as fair a sample as the answers. Among them
            # each query meets its own entity, a strong rival that it would seldom draw.
            popular = batch.anchors if self._reciprocal else batch.answers
            candidates = np.union1d(popular, batch.negatives)
        own = np.stack([batch.anchors, batch.answers], axis=-1)
        columns = candidates.searchsorted(own).clip(max=len(candidates) - 1)
        return replace(
            batch,
            negatives=candidates[None],
            corrections=self._corrections[candidates],
            own_columns=np.where(candidates[columns] == own, columns, -1),
        )
