"""The entities' text vectors, in the space that the text head works in."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError
from embedlab.io.npy_files import read_array, read_floats
from embedlab.jit.compiler import Floats
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Mask
from embedlab.kge.text.entity_texts import entity_text
from embedlab.numeric.memmap import row_blocks
from embedlab.reporter import Metrics, Reporter

_MAX_DIM = 384
"""Wider vectors keep this many principal components, which bounds the head's time and size."""
_WHITENING = 0.15
"""Each component is divided by its variance to this power. 0.5 would make all of them equal."""
_BLOCK_VALUES = 2**22
_VECTORS, _PROJECTION = "text_vectors.npy", "text_projection.npy"


@dataclass(frozen=True)
class TextVectors:
    """A vector for each entity's text, and what is needed to make more."""

    encoder: Encoder
    projection: Floats
    """The matrix [encoder's dim + 1, dim] that maps the encoder's vectors. It ends in a bias."""
    stored: NDArray[np.float16]
    """The vectors [entities, dim], of length 1. An entity without a text has zeros."""

    @classmethod
    def of(
        cls, labels: Labels, encoder: Encoder, device: str, reporter: Reporter
    ) -> tuple[Self, Metrics]:
        """Encode the texts of all entities, and count them."""
        texts = _texts(labels, 0)
        if len(set(texts.values())) < 2:
            raise EmbedlabError(
                "an `encoder` needs text, and these entities have no descriptions, names or "
                "readable labels. Give `descriptions` or `names` where the graph is read."
            )
        encoded = encoder.encode(list(texts.values()), device=device, reporter=reporter)
        projection = _fit_projection(encoded.vectors)
        stored = np.zeros((len(labels.entities), projection.shape[1]), np.float16)
        stored[list(texts)] = _projected(encoded.vectors, projection)
        counts: Metrics = {"texts": len(texts), "truncated_texts": encoded.truncated}
        return cls(encoder, projection, stored), counts

    def extended(self, labels: Labels, device: str, reporter: Reporter) -> tuple[Self, Metrics]:
        """Add the entities at the end of `labels` that have no row yet, and count their texts."""
        texts = _texts(labels, len(self.stored))
        stored = np.pad(self.stored, ((0, len(labels.entities) - len(self.stored)), (0, 0)))
        counts: Metrics = {"texts": len(texts), "truncated_texts": 0}
        if texts:
            encoded = self.encoder.encode(list(texts.values()), device=device, reporter=reporter)
            stored[list(texts)] = _projected(encoded.vectors, self.projection)
            counts["truncated_texts"] = encoded.truncated
        return replace(self, stored=stored), counts

    @cached_property
    def matrix(self) -> Floats:
        """Return the vectors as float32, [entities, dim]."""
        return self.stored.astype(np.float32)

    @cached_property
    def has_text(self) -> Mask:
        """Return a mask [entities] of those that have a text."""
        return np.asarray(self.matrix.any(axis=1))

    def save(self, folder: Path) -> None:
        """Write the vectors and the encoder into an existing model folder."""
        self.encoder.save(folder)
        np.save(folder / _PROJECTION, self.projection)
        np.save(folder / _VECTORS, self.stored)

    @classmethod
    def load(cls, folder: Path, entities: int) -> Self | None:
        """Read the vectors in a model's folder, or return None if it has none."""
        if not (folder / _VECTORS).exists() or not (encoder := Encoder.saved_in(folder)):
            return None
        stored = read_array(folder / _VECTORS)
        if stored.dtype != np.float16 or stored.ndim != 2 or len(stored) != entities:
            raise EmbedlabError("these are not the text vectors of this model.", folder / _VECTORS)
        rows = len(read_array(folder / _PROJECTION))
        return cls(encoder, read_floats(folder / _PROJECTION, (rows, stored.shape[1])), stored)


def _texts(labels: Labels, first: int) -> dict[int, str]:
    """Return the text of each entity that has one, from the id `first` on."""
    texts = {entity: entity_text(labels, entity) for entity in range(first, len(labels.entities))}
    return {entity: text for entity, text in texts.items() if text}


def _fit_projection(vectors: Floats) -> Floats:
    """Return the map that centres `vectors` [texts, dim], and partly whitens them.

    A graph's texts have much in common. This leaves what tells them apart.
    """
    sample = vectors[:: 1 + len(vectors) // 50_000].astype(np.float64)
    mean = sample.mean(axis=0)
    sample -= mean
    variances, components = np.linalg.eigh(sample.T @ sample / len(sample))
    variances = variances.clip(min=0) + 0.05 * variances.mean() + 1e-30
    matrix = (components * variances**-_WHITENING)[:, -_MAX_DIM:]
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def _projected(vectors: Floats, projection: Floats) -> NDArray[np.float16]:
    found = np.empty((len(vectors), projection.shape[1]), np.float16)
    for start, block in row_blocks(vectors, _BLOCK_VALUES):
        rows = block @ projection[:-1] + projection[-1]
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        found[start : start + len(block)] = rows / lengths.clip(min=1e-30)
    return found
