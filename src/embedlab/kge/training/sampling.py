"""Making batches: positive examples, negative sampling and the logQ correction.

A batch depends only on the seed, the epoch and its position in the epoch. So training can resume
anywhere, and workers need not coordinate.
"""

import math

import numpy as np

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.triples import count_entities, sorted_distinct
from embedlab.kge.models.losses import EXCLUDED
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.batches import BatchGroup
from embedlab.kge.training.shuffling import Shuffler
from embedlab.numeric.memmap import row_blocks

BATCHES_PER_GROUP = 16
"""Batches are drawn in groups of this size, the unit of progress and of a worker's task."""
MAX_SOFTMAX_CHUNK = 256
"""A softmax scores a chunk against its own entities, so a larger one would cost more an example."""


class Sampler:
    """Draws the batches of each epoch from the graph's training triples.

    With `by_relation`, the examples of a chunk have the same relation.
    """

    def __init__(self, graph: Graph, settings: ResolvedSettings, *, by_relation: bool) -> None:
        self._settings, self._by_relation = settings, by_relation
        self.examples = len(graph.train) * (2 if settings.reciprocal else 1)
        """The number of examples in an epoch."""
        self._entities = len(graph.labels.entities)
        is_softmax = settings.loss == "softmax"
        self._batch_size = batch_size = min(settings.batch_size, self.examples)
        chunk_size = min(settings.chunk_size, batch_size)
        if is_softmax and not by_relation:
            chunk_size = batch_size // math.ceil(batch_size / MAX_SOFTMAX_CHUNK)
        self._chunks_per_batch = batch_size // chunk_size
        # A chunk of one relation is too small to be a softmax's sample, so its batch shares one.
        self._batch_shares_negatives = is_softmax and by_relation
        sharing = batch_size if self._batch_shares_negatives else chunk_size
        self._softmax = _SampledSoftmax(graph, sharing, settings) if is_softmax else None
        self._shuffler = Shuffler(
            graph,
            reciprocal=settings.reciprocal,
            by_relation=by_relation,
            chunk_size=chunk_size,
            chunks_per_group=BATCHES_PER_GROUP * self._chunks_per_batch,
            seed=settings.seed,
        )
        self.batch_groups = self._shuffler.batch_groups
        """The number of groups of batches in an epoch."""
        power = settings.answer_weighting
        self._answer_weights = _answer_weights(graph, power) if power else None
        # Drawing a dropout mask costs more than a step, so each batch gets a window of this one.
        shape = 2 * batch_size if settings.dropout else 0, settings.dim
        draws = np.random.default_rng(settings.seed).random(shape, dtype=np.float32)
        self._masks = ((draws >= settings.dropout) / (1 - settings.dropout)).astype(np.float32)

    def draw(self, epoch: int, batch_group: int) -> BatchGroup:
        """Return one group of batches. Over an epoch's groups, every example appears once."""
        settings = self._settings
        rng = np.random.default_rng([settings.seed, epoch, 1 + batch_group])
        triples, weights = self._shuffler.chunks(epoch, batch_group)
        heads, relations, tails = np.ascontiguousarray(triples.transpose(2, 0, 1), dtype=np.int64)
        chunk_starts = np.append(np.arange(0, len(triples), self._chunks_per_batch), len(triples))
        batches = len(chunk_starts) - 1
        # Without reciprocal relations, the batches ask for tails and for heads in turn.
        asks_tails = ((epoch + np.arange(batches)) % 2 == 0) | settings.reciprocal
        forwards = asks_tails.repeat(np.diff(chunk_starts))[:, None]
        answers = np.where(forwards, tails, heads)
        if self._answer_weights is not None:
            weights *= self._answer_weights[answers]
        starts = np.arange(batches + 1) if self._batch_shares_negatives else chunk_starts
        group = BatchGroup(
            asks_tails,
            chunk_starts,
            anchors=np.where(forwards, heads, tails),
            relations=relations[:, :1].copy() if self._by_relation else relations,
            answers=answers,
            weights=weights,
            negatives=rng.integers(self._entities, size=(starts[-1], settings.negatives)),
            negative_starts=starts,
            corrections=np.empty((0, 0), np.float32),
            query_columns=np.empty((0, 0, 2), np.int64),
            masks=self._masks,
            mask_starts=rng.integers(self._batch_size, size=batches),
        )
        return self._softmax.add_candidates(group) if self._softmax else group


def _answer_weights(graph: Graph, power: float) -> Floats:
    """Return the weight [entities] of an example with each answer. The examples' mean is 1."""
    degrees = count_entities([graph.train], len(graph.labels.entities))
    weights = (degrees + 1.0) ** power
    return np.asarray(weights / np.average(weights, weights=degrees), np.float32)


class _SampledSoftmax:
    """Chooses the candidates of a sampled softmax: in-batch entities and uniform negatives.

    Frequent entities are drawn more often. The logQ correction removes that bias, by subtracting
    the log of a candidate's probability of being drawn from its logit. See Bengio and Senécal,
    2008, "Adaptive Importance Sampling to Accelerate Training of a Neural Probabilistic Language
    Model". `examples` is the number of them that share their candidates.
    """

    def __init__(self, graph: Graph, examples: int, settings: ResolvedSettings) -> None:
        self._entities, self._reciprocal = len(graph.labels.entities), settings.reciprocal
        self._uses_all_entities = settings.negatives >= self._entities
        answer_columns = [[0, 2]] if settings.reciprocal else [[0], [2]]
        self._corrections: Floats = np.zeros((len(answer_columns), self._entities), np.float32)
        """The first row is for head queries and the last for tail queries. They may be one."""
        if self._uses_all_entities:  # a full softmax needs no correction
            return
        missed_by_negatives = (1 - 1 / self._entities) ** settings.negatives
        for corrections, columns in zip(self._corrections, answer_columns, strict=True):
            counts = count_entities([graph.train], self._entities, columns)
            for start, block in row_blocks(counts):
                frequency = block / (len(graph.train) * len(columns))
                never_drawn = (1 - frequency) ** examples * missed_by_negatives
                corrections[start : start + len(block)] = -np.log(1 - never_drawn)

    def add_candidates(self, group: BatchGroup) -> BatchGroup:
        """Add the examples' own entities to each row of negatives, and add the corrections."""
        rows = len(group.negatives)
        row_of_chunk = np.arange(rows)
        if rows < len(group.anchors):
            row_of_chunk = row_of_chunk.repeat(np.diff(group.chunk_starts))
        # A key numbers a row and an entity, so that one sort serves all the rows.
        first_keys: Ids = np.arange(rows + 1) * self._entities
        query_keys = np.stack([group.anchors, group.answers], axis=-1)
        query_keys += first_keys[row_of_chunk, None, None]
        if self._uses_all_entities:
            keys = np.arange(first_keys[-1])
        else:
            # With reciprocal relations, anchors and answers have the same distribution. Using the
            # anchors gives each query its own entity, a hard negative that it would seldom draw.
            in_batch = query_keys[..., 0 if self._reciprocal else 1]
            keys = sorted_distinct(np.append(in_batch, group.negatives + first_keys[:-1, None]))
        starts = keys.searchsorted(first_keys)
        found = keys.searchsorted(query_keys).clip(max=len(keys) - 1)
        columns = found - starts[row_of_chunk, None, None]

        # Rows lose different numbers of repeats. A shorter one is padded with its last candidate.
        places, ends = starts[:-1, None] + np.arange(np.diff(starts).max()), starts[1:, None]
        candidates = keys[np.minimum(places, ends - 1)] - first_keys[:-1, None]
        sides = np.where(group.asks_tails, -1, 0).repeat(np.diff(group.negative_starts))
        corrections = self._corrections[sides[:, None], candidates]
        corrections[places >= ends] = EXCLUDED
        return group._replace(
            negatives=candidates,
            corrections=corrections,
            query_columns=np.where(keys[found] == query_keys, columns, -1),
        )
