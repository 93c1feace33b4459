"""Scores of triples, and of every candidate for a query, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from embedlab.core.jit import Floats, Ids
from embedlab.kge.answers import ends
from embedlab.kge.engines.base import Engine
from embedlab.kge.graph import Triples
from embedlab.kge.model import Side

BLOCK_SCORES = 2**23
"""How many scores are held at once: 32 MB."""
MAX_BLOCK_QUERIES = 256


class Scorer:
    def __init__(self, engine: Engine) -> None:
        self.engine, self._weights, self._model = engine, engine.weights, engine.model

    def triples(self, triples: Triples, side: Side = Side.TAIL) -> Floats:
        """The score [n] of each triple, as the answer to its query for `side`."""
        anchors, relations, answers = ends(triples, side)
        rows, side = self._weights.asking(relations, side)
        scores = np.empty(len(triples), np.float32)
        for group in self._groups(rows):
            for block in _blocks(group, 4096):
                relation = self._relation(rows[block])
                probes = self._model.probes(self._entities(anchors[block]), relation, side)
                targets = self._model.targets(self._entities(answers[block]), relation)
                similarities = self._model.comparator.pairs(probes, targets)[0]
                scaled = self._weights.scale.item() * similarities
                scores[block] = (self._model.offset + scaled).cpu().numpy()
        return scores

    def candidates(
        self, anchors: Ids, relations: Ids, side: Side, among: Ids | None = None
    ) -> Iterator[tuple[Ids, Tensor]]:
        """Blocks of queries: their positions, and values [candidates, queries], higher for better.

        The candidates are the entities `among`, or all. `as_scores` turns values into scores.
        """
        rows, side = self._weights.asking(relations, side)
        entities = self._weights.entities[None] if among is None else self._entities(among)
        copies, originals = _identical_rows(entities[0])
        size = min(max(BLOCK_SCORES // entities.shape[1], 1), MAX_BLOCK_QUERIES)
        targets = None
        for group in self._groups(rows):
            if targets is None or self._model.projects:
                targets = self._model.targets(entities, self._relation(rows[group[:1]]))[0]
            for block in _blocks(group, size):
                relation = self._relation(rows[block])
                probes = self._model.probes(self._entities(anchors[block]), relation, side)[0]
                values = self.engine.similarities(targets, probes)
                # A matrix product may round equal rows differently, which would hide their tie.
                values[copies] = values[originals]
                yield block, values.neg_() if self._weights.scale < 0 else values

    def as_scores(self, values: Tensor) -> Tensor:
        return self._model.offset + abs(self._weights.scale.item()) * values

    def _groups(self, rows: Ids) -> list[Ids]:
        """Positions of queries: those of each relation apart, if the model needs that."""
        if not len(rows) or not self._model.by_relation:
            return [np.arange(len(rows))] if len(rows) else []
        order = np.argsort(rows, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(rows[order])) + 1)

    def _entities(self, ids: Ids) -> Tensor:
        return self._weights.entities[torch.from_numpy(ids)][None]

    def _relation(self, rows: Ids) -> Tensor:
        ids = rows[:1] if self._model.by_relation else rows
        return self._weights.relations[torch.from_numpy(ids)][None]


def _blocks(positions: Ids, size: int) -> Iterator[Ids]:
    return (positions[start : start + size] for start in range(0, len(positions), size))


def _identical_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that repeat an earlier one, and that earlier one for each."""
    _, inverse, counts = np.unique(
        rows[:, 0].cpu().numpy(), return_inverse=True, return_counts=True
    )
    suspects = np.flatnonzero(counts[inverse] > 1)
    content = rows[torch.from_numpy(suspects)].cpu().numpy()
    whole = content.view(np.dtype((np.void, 4 * rows.shape[1]))).ravel()
    _, firsts, inverse = np.unique(whole, return_index=True, return_inverse=True)
    originals = suspects[firsts[inverse]]
    repeated = originals != suspects
    return torch.from_numpy(suspects[repeated]), torch.from_numpy(originals[repeated])
