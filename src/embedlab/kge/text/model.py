"""What a reranker knows of text: the entities' vectors, and the head that scores them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import pack_pairs, unpack_pairs
from embedlab.kge.prediction.scoring import BLOCK_SCORES, split_into_blocks
from embedlab.kge.prediction.shortlists import EMPTY, EntityQueries
from embedlab.kge.rules.adjacency import Adjacency
from embedlab.kge.text.head import SCALE, TextHead
from embedlab.kge.text.neighbourhoods import Neighbourhoods
from embedlab.kge.text.vectors import TextVectors

_HEAD = "text_head.safetensors"
_BLOCK_ENTITIES = 1024


class Suggestions(NamedTuple):
    """The head's best further answers to some queries."""

    candidates: Ids
    """The answers [queries, n], with `EMPTY` where a query has fewer."""
    log_total: Floats
    """The log-sum-exp of the logits of all new answers, [queries, 1]."""


@dataclass(frozen=True)
class TextModel:
    """Scores answers by the texts of the entities and of their neighbours in a graph."""

    vectors: TextVectors
    head: TextHead
    _tables: list[tuple[Adjacency, Tensor]] = field(default_factory=list, init=False, repr=False)

    @torch.no_grad()
    def suggest(
        self, graph: Adjacency, queries: EntityQueries, listed: Ids, count: int
    ) -> Suggestions:
        """Return the `count` best new answers to each query that `listed` [queries, n] lacks."""
        table = self._candidate_table(graph)
        candidates = np.full((queries.size, count), EMPTY)
        log_total = np.zeros((queries.size, 1), np.float32)
        size = max(BLOCK_SCORES // len(table), 1)
        for part in split_into_blocks(np.arange(queries.size), size):
            asked = queries.take(part)
            logits = SCALE * self._query_vectors(graph, asked) @ table.T
            cells = logits.numpy()
            for row, (anchor, relation) in enumerate(zip(*asked, strict=True)):
                cells[row, graph.answers(anchor, relation)] = cells[row, anchor] = -np.inf
            log_total[part] = logits.logsumexp(1, keepdim=True).clamp(min=-SCALE).numpy()
            rows, places = np.nonzero(listed[part] != EMPTY)
            cells[rows, listed[part][rows, places]] = -np.inf
            best, ids = logits.topk(min(count, len(table)))
            candidates[part, : ids.shape[1]] = ids.masked_fill(best.isinf(), EMPTY).numpy()
        return Suggestions(candidates, log_total)

    @torch.no_grad()
    def logits(self, graph: Adjacency, anchors: Ids, relations: Ids, answers: Ids) -> Floats:
        """Return the head's score for each of `answers`. The ids are broadcast to one shape."""
        anchors, relations, answers = np.broadcast_arrays(anchors, relations, answers)
        keys, table = pack_pairs(anchors, relations).ravel(), self._candidate_table(graph)
        found, answer_ids = np.empty(len(keys), np.float32), answers.ravel()
        # Sorting brings equal queries together, so that few are computed twice.
        for part in split_into_blocks(keys.argsort(kind="stable"), 4 * _BLOCK_ENTITIES):
            distinct, rows = np.unique(keys[part], return_inverse=True)
            vectors = self._query_vectors(graph, EntityQueries(*unpack_pairs(distinct)))
            found[part] = SCALE * torch.linalg.vecdot(vectors[rows], table[answer_ids[part]])
        return found.reshape(answers.shape)

    def _query_vectors(self, graph: Adjacency, queries: EntityQueries) -> Tensor:
        anchors = Neighbourhoods.of(graph, queries.anchors)
        vectors = torch.from_numpy(self.vectors.matrix)
        return self.head.queries(vectors, anchors, torch.from_numpy(queries.relations))

    def _candidate_table(self, graph: Adjacency) -> Tensor:
        """Return every entity's vector as an answer, [entities, dim]. The last graph's is kept."""
        for its_graph, table in self._tables:
            if its_graph is graph:
                return table
        vectors = torch.from_numpy(self.vectors.matrix)
        table = torch.empty_like(vectors)
        for part in split_into_blocks(np.arange(len(vectors)), _BLOCK_ENTITIES):
            table[part] = self.head.candidates(vectors, Neighbourhoods.of(graph, part))
        self._tables[:] = [(graph, table)]
        return table

    def save(self, folder: Path) -> None:
        """Write the vectors, the encoder and the head into an existing model folder."""
        self.vectors.save(folder)
        self.head.save(folder / _HEAD)

    @classmethod
    def load(cls, folder: Path, labels: Labels) -> Self | None:
        """Read the text model in a model's folder, or return None if it has none."""
        if (vectors := TextVectors.load(folder, len(labels.entities))) is None:
            return None
        dim = vectors.stored.shape[1]
        return cls(vectors, TextHead.load(folder / _HEAD, dim, 2 * len(labels.relations)))
