"""Shuffling an epoch's examples, in memory that does not grow with the graph."""

import math

import numpy as np
from numpy.typing import NDArray

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.triples import Triples
from embedlab.numeric.memmap import row_blocks, take_rows

PART_TRIPLES = 2**20
"""The largest number of triples that are loaded and shuffled together."""
_RUN_LENGTH = 16
"""How many consecutive triples go to the same part."""
_MAX_WEIGHT = 1e12
"""The largest weight that training uses, since Adagrad sums squared gradients in float32."""


class Shuffler:
    """Shuffles the training triples, and splits them into chunks for each group of batches.

    A large graph is split into parts round-robin, a few triples at a time, so that each part is a
    fair sample of it. An epoch visits the parts in a random order, and shuffles each in memory.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        reciprocal: bool,
        by_relation: bool,
        chunk_size: int,
        chunks_per_group: int,
        seed: int,
    ) -> None:
        self._train, self._train_weights = graph.train, graph.triple_weights
        self._weight_unit = typical_weight(graph)
        self._relations = len(graph.labels.relations)
        self._reciprocal, self._by_relation, self._seed = reciprocal, by_relation, seed
        self._chunk_size, self._chunks_per_group = chunk_size, chunks_per_group
        self._parts = math.ceil(len(graph.train) / PART_TRIPLES)
        self._bucket_sizes = self._count_buckets()
        chunks = _divide_up(self._bucket_sizes, chunk_size).sum(axis=1)
        self._groups_per_part = _divide_up(chunks, chunks_per_group)
        self.batch_groups = int(self._groups_per_part.sum())
        self._loaded_part, self._shuffled_for = -1, (0, 0)

    def chunks(self, epoch: int, batch_group: int) -> tuple[Triples, Floats]:
        """Return the examples [chunks, n, 3] of a group of batches, and their weights.

        The weights have the shape [chunks, n], and are zero for padding.
        """
        order = np.random.default_rng([self._seed, epoch, 0, self._parts]).permutation(self._parts)
        starts = np.append(0, self._groups_per_part[order].cumsum())
        index = starts.searchsorted(batch_group, "right") - 1
        part, first = int(order[index]), (batch_group - starts[index]) * self._chunks_per_group
        if self._loaded_part != part:
            self._load(part)
        if self._shuffled_for != (epoch, part):
            self._shuffle(epoch, part)
        chunks = self._chunks[first : first + self._chunks_per_group]
        weights = (chunks >= 0).astype(np.float32)
        examples = np.where(chunks >= 0, chunks, chunks[:, :1])
        if self._weights is not None:
            weights *= self._weights[examples]
        return self._triples.take(examples, axis=0), weights

    def _count_buckets(self) -> NDArray[np.int64]:
        """Count the examples in each bucket of each part, giving [parts, buckets].

        Examples may share a chunk only within a bucket. With `by_relation` there is a bucket for
        each relation, and otherwise just one.
        """
        buckets = self._relations if self._by_relation else 1
        counts = np.zeros(self._parts * buckets, np.int64)
        for start, block in row_blocks(self._train):
            parts = np.arange(start, start + len(block)) // _RUN_LENGTH % self._parts
            cells = parts * buckets + block[:, 1] if self._by_relation else parts
            np.add.at(counts, cells, 1)
        sizes = counts.reshape(self._parts, buckets)
        if self._reciprocal:
            return np.tile(sizes, 2) if self._by_relation else 2 * sizes
        return sizes

    def _load(self, part: int) -> None:
        """Read one part's triples and weights into memory, and add their reciprocal triples."""
        starts = np.arange(part * _RUN_LENGTH, len(self._train), self._parts * _RUN_LENGTH)
        rows = (starts[:, None] + np.arange(_RUN_LENGTH)).ravel()
        rows = rows[rows < len(self._train)]
        triples = take_rows(self._train, rows)
        weights = None
        if self._train_weights is not None:
            given = take_rows(self._train_weights, rows).astype(np.float64)
            weights = (given / self._weight_unit).astype(np.float32)
        if self._reciprocal:
            reverse = triples[:, ::-1] + np.array([0, self._relations, 0], np.int32)
            triples = np.concatenate([triples, reverse])
            weights = None if weights is None else np.tile(weights, 2)
        self._loaded_part, self._triples, self._weights = part, triples, weights

    def _shuffle(self, epoch: int, part: int) -> None:
        """Shuffle the loaded part into example indices [chunks, chunk_size].

        The last chunk of each bucket is padded with -1.
        """
        rng = np.random.default_rng([self._seed, epoch, 0, part])
        order, sizes = rng.permutation(len(self._triples)), self._bucket_sizes[part]
        if self._by_relation:
            order = order[np.argsort(self._triples[order, 1], kind="stable")]
        padded = np.insert(order, np.repeat(sizes.cumsum(), -sizes % self._chunk_size), -1)
        chunks = padded.reshape(-1, self._chunk_size)
        self._chunks: Ids = rng.permutation(chunks) if self._by_relation else chunks
        self._shuffled_for = epoch, part


def _divide_up(counts: Ids, size: int) -> Ids:
    """Divide, rounding up."""
    return (counts + size - 1) // size


def typical_weight(graph: Graph) -> float:
    """Return the number that the triples' weights are divided by, so only their ratios matter.

    Gradients far below 1 vanish beside Adagrad's epsilon, and the squares of those far above 1
    overflow. The geometric mean is used, since a few huge weights would dominate an ordinary mean.
    """
    weights = graph.triple_weights
    if weights is None:
        return 1.0
    heaviest = float(np.max([block.max() for _, block in row_blocks(weights)]))
    lightest = float(np.min([block.min() for _, block in row_blocks(weights)]))
    if weights.shape != (len(graph.train),) or lightest < 0 or not 0 < heaviest < math.inf:
        raise EmbedlabError("`triple_weights` must be a positive number for each training triple.")
    total, count = 0.0, 0
    for _, block in row_blocks(weights):
        # Taken relative to the heaviest, so that equal weights become exactly 1.
        logarithms = np.log(block[block > 0].astype(np.float64) / heaviest)
        total, count = total + logarithms.sum(), count + len(logarithms)
    return heaviest * max(math.exp(total / count), 1 / _MAX_WEIGHT)
