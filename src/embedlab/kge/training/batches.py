"""What the sampler gives the training step: a batch, and a group of batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.models.base import Side


@dataclass(frozen=True)
class Batch:
    """The examples of one step, in chunks of n examples that share m negatives.

    An example is a query and its true answer: (head, relation, ?) and the tail, or the reverse.
    Sharing negatives turns scoring into a matrix product, as in Lerer et al., 2019,
    "PyTorch-BigGraph: A Large-scale Graph Embedding System".
    """

    side: Side
    """The end of the triple that every query in this batch asks for."""
    anchors: Ids
    """The known entity of each query, [chunks, n]."""
    relations: Ids
    """The relation of each query, [chunks, n], or [chunks, 1] if the model groups by relation."""
    answers: Ids
    """The true answer of each query, [chunks, n]."""
    weights: Floats
    """The weight of each example in the loss, [chunks, n]. Padding has zero weight."""
    negatives: Ids
    """The negative entities, [chunks, m], or [1, m] if all chunks share them."""
    corrections: Floats | None = None
    """For the softmax loss, the logQ correction that is added to each negative's logit.

    It has the shape of `negatives`, and is `EXCLUDED` for those that are only padding.
    """
    query_columns: Ids | None = None
    """The columns [chunks, n, 2] of each query's anchor and answer among the negatives, or -1.

    They come with `corrections`. The anchor gets no logQ correction, and the true answer is masked.
    """
    dropout: Floats | None = None
    """The dropout mask [chunks, n, dim] that multiplies the anchors' embeddings."""

    @property
    def entity_ids(self) -> tuple[Ids, Ids, Ids]:
        """All the entities that the batch uses: its anchors, answers and negatives."""
        return self.anchors, self.answers, self.negatives

    @property
    def examples(self) -> int:
        """The number of positive examples, without the padding."""
        return int(np.count_nonzero(self.weights))


class BatchGroup(NamedTuple):
    """Consecutive batches in a few arrays, which is the form that a kernel can loop over.

    The fields are those of `Batch`, with the chunks of all the batches on one axis.
    """

    asks_tails: NDArray[np.bool_]
    """Whether each batch asks for tails, [batches]."""
    chunk_starts: Ids
    """Where each batch starts and the last one ends among the chunks, [batches + 1]."""
    anchors: Ids
    relations: Ids
    answers: Ids
    weights: Floats
    negatives: Ids
    """One row [m] for each chunk, or for each batch if its chunks share their negatives."""
    negative_starts: Ids
    """Where each batch starts and the last one ends among those rows, [batches + 1]."""
    corrections: Floats
    """The corrections of `negatives`. This is empty unless the loss is the softmax."""
    query_columns: Ids
    """This is empty if `corrections` is."""
    masks: Floats
    """Dropout masks [rows, dim], of which each batch uses a window, or no rows without dropout."""
    mask_starts: Ids
    """The first row of each batch's window, [batches]."""

    def batches(self) -> Iterator[Batch]:
        """Yield the batches one by one. They are views of this group's arrays."""
        is_softmax = len(self.corrections) > 0
        for index, bounds in enumerate(pairwise(self.chunk_starts)):
            chunks = slice(*bounds)
            negatives = slice(*self.negative_starts[index : index + 2])
            anchors = self.anchors[chunks]
            window = self.masks[self.mask_starts[index] :][: anchors.size]
            yield Batch(
                Side.TAIL if self.asks_tails[index] else Side.HEAD,
                anchors,
                self.relations[chunks],
                self.answers[chunks],
                self.weights[chunks],
                self.negatives[negatives],
                self.corrections[negatives] if is_softmax else None,
                self.query_columns[chunks] if is_softmax else None,
                window.reshape(*anchors.shape, -1) if len(window) else None,
            )
