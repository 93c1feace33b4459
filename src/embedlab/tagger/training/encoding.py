"""Turns training examples into the arrays of feature ids and label ids that a step reads."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Ids
from embedlab.tagger.data.example import Example
from embedlab.tagger.decoding.edit_rules import rule_tags
from embedlab.tagger.model.features import Features

UNANNOTATED = -100
"""This is the label id of a word that has no gold tag. The loss ignores it."""


@dataclass(frozen=True)
class Encoded:
    """A batch or a whole training set. Its sentences are concatenated without padding."""

    features: NDArray[np.int32]
    """The rows [words, slots] of each word's features in the embedding table."""
    labels: Ids
    """The gold label ids [words, layers]. With a tree, relations and heads come last."""
    lengths: Ids
    """The number of words [sentences] in each sentence."""
    words: Sequence[Sequence[str]] = ()
    """The words of each sentence, for an encoder to read. The segmenter has none."""

    @classmethod
    def of(
        cls, examples: Sequence[Example], features: Features, labels: Mapping[str, Sequence[str]]
    ) -> Self:
        """Encode `examples`, with a column of label ids for each layer in `labels`."""
        columns = [_label_ids(examples, layer, known) for layer, known in labels.items()]
        if "deprel" in labels:
            heads = (head for example in examples for head in example.layer("head"))
            columns.append(np.array([UNANNOTATED if head is None else head for head in heads]))
        words = [word for example in examples for word in example.words]
        lengths = np.array([len(example) for example in examples])
        return cls(
            features.ids(words),
            np.stack(columns, axis=1),
            lengths,
            [example.words for example in examples],
        )

    def select(self, sentences: Ids) -> Self:
        """Return the batch that holds the sentences at the indices `sentences`."""
        ends, lengths = self._ends[sentences], self.lengths[sentences]
        # Each word's index in the batch, shifted by how far its sentence has moved.
        words = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
        spelt = [self.words[index] for index in sentences] if self.words else ()
        return type(self)(self.features[words], self.labels[words], lengths, spelt)

    def digest(self) -> str:
        """Return a hash that tells these sentences and their labels from any others."""
        arrays = self.features, self.labels, self.lengths
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    @cached_property
    def _ends(self) -> Ids:
        return self.lengths.cumsum()


def _label_ids(examples: Sequence[Example], layer: str, labels: Sequence[str]) -> Ids:
    known = {label: index for index, label in enumerate(labels)}
    tags: list[str | None] = []
    for example in examples:
        tags += rule_tags(example, known) if layer == "lemma" else example.layer(layer)
    try:
        return np.array([UNANNOTATED if tag is None else known[tag] for tag in tags])
    except KeyError as error:
        message = f"an augmenter made the {layer} tag {error}, which the training set lacks."
        raise EmbedlabError(message) from None
