"""Pretrained word vectors as an extra input to the tagger.

The vectors stay frozen. Training learns a linear projection from their width to the tagger's.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Floats, Ids
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.numeric.memmap import BLOCK_VALUES, row_blocks
from embedlab.tagger.model.features import Lexicon

GAIN = 256.0
"""Each column is scaled to a standard deviation of GAIN / width.

Adam then trains the projection equally fast for vectors of any width.
"""


class Pretrained:
    """Standardises the vectors, so that each column has mean 0 and the same variance."""

    def __init__(self, vectors: Vectors) -> None:
        self.lexicon, self._matrix = Lexicon(vectors.labels), vectors.matrix
        rows, self.width = self._matrix.shape
        if rows != len(vectors.labels) or not self._matrix.size:
            raise ValueError("vectors need a matrix [labels, dim] that is not empty")
        with np.errstate(invalid="ignore"):
            sums = self._matrix.sum(axis=1, dtype=np.float64)
        faulty = np.flatnonzero(~np.isfinite(sums))
        if len(faulty):
            label = vectors.labels[int(faulty[0])]
            raise EmbedlabError(f"`vectors` has NaN or infinity in the row of {label!r}.")
        self._mean = self._matrix.mean(axis=0, dtype=np.float64)
        deviations = (block - self._mean for _, block in row_blocks(self._matrix))
        variance = sum(np.square(block).sum(axis=0) for block in deviations) / rows
        self._scale = GAIN / self.width / np.sqrt(np.where(variance > 0, variance, 1))

    def inputs(self, ids: Ids) -> Floats:
        """Return the standardised vectors [ids, width] for the lexicon's `ids`.

        Id 0 stands for a word without a vector, and gives zeros.
        """
        standard = (self._matrix[np.maximum(ids - 1, 0)] - self._mean) * self._scale
        return np.where(ids[:, None] > 0, standard, 0).astype(np.float32)

    def identity(self) -> Tensor:
        """Return the projection [width, width] that undoes the scaling."""
        return torch.from_numpy(np.diag(1 / self._scale).astype(np.float32))

    def labels_for(self, words: Iterable[str]) -> list[str]:
        """Return the labels of the vectors that `words` use, in the order of the vectors."""
        ids = {self.lexicon.id(word) for word in words} - {0}
        return [self.lexicon.words[word_id - 1] for word_id in sorted(ids)]

    def projected(self, words: Sequence[str], projection: Tensor) -> Tensor:
        """Return the rows [1 + words, dim] that `words` add to the tagger's table.

        Row 0 is zeros, for words without a vector. `projection` is [width, dim].
        """
        ids = np.array([0, *map(self.lexicon.id, words)])
        projection = projection.detach().cpu()
        rows = torch.empty(len(ids), projection.shape[1])
        step = max(1, BLOCK_VALUES // self.width)
        for part, block in zip(torch.from_numpy(ids).split(step), rows.split(step), strict=True):
            block.copy_(torch.from_numpy(self.inputs(part.numpy())) @ projection)
        return rows
