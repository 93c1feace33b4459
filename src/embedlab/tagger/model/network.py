"""The tagger's network: bidirectional LSTMs that all layers share, and a linear output layer.

The network exists twice. `Network` is the PyTorch module that is trained, and `CompiledNetwork`
runs the same computation in Numba kernels for tagging. Change the two together.

See Hochreiter and Schmidhuber, 1997, "Long Short-Term Memory", and for its use in tagging, Plank,
Søgaard and Goldberg, 2016, "Multilingual Part-of-Speech Tagging with Bidirectional Long Short-Term
Memory Models and Auxiliary Loss".
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from embedlab.io.weight_files import read_weights, write_weights
from embedlab.jit.compiler import Floats
from embedlab.tagger.model.biaffine import VIEWS, Biaffine, word_places
from embedlab.tagger.model.kernels import NORM_EPSILON, add_lstm, affine, embed_words, pack_linear

Dropout = Callable[[int], Tensor]
"""A function that returns a new dropout mask [words, width] for the given width."""


class Network(nn.Module):
    """Maps word vectors to logits, through layer norm and `depth` bidirectional LSTMs.

    `labels` is the total number of labels in the tag layers. `relations` is the number of
    dependency relations, or 0 for a model that does not parse.
    """

    def __init__(self, dim: int, labels: int, depth: int = 1, relations: int = 0) -> None:
        super().__init__()
        if dim % 8:
            raise ValueError("dim must be a multiple of 8")
        self.norm = nn.LayerNorm(dim, eps=NORM_EPSILON)
        widths = [dim] + [2 * dim] * (depth - 1)
        # Forward and backward LSTMs alternate in this list.
        self.lstms = nn.ModuleList(nn.LSTM(width, dim) for width in widths for _ in range(2))
        parser_width = VIEWS * dim if relations else 0
        # A model that only segments has no outputs here, but PyTorch needs at least one.
        self.output = nn.Linear(3 * dim, max(labels + parser_width, 1))
        self.biaffine = Biaffine(dim, relations) if relations else None

    @classmethod
    def for_labels(cls, labels: Mapping[str, Sequence[str]], dim: int, depth: int) -> Self:
        """Build a network of the right size for `labels`, which lists each layer's labels."""
        relations = len(labels.get("deprel", ()))
        return cls(dim, sum(map(len, labels.values())) - relations, depth, relations)

    def forward(
        self, vectors: Tensor, lengths: Tensor, dropout: Dropout | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs [words, outputs] and the first LSTMs' states [words, 2·dim].

        `vectors` [words, dim] holds concatenated sentences of `lengths` [sentences]. A word's
        outputs are the logits of each tag layer, followed by the parser's views.
        """
        dim = vectors.shape[1]
        mask = dropout or (lambda width: vectors.new_ones(1, width))
        word_mask, state_mask = mask(3 * dim).split([dim, 2 * dim], dim=1)
        words = self.norm(vectors) * word_mask
        batch = _PaddedBatch(lengths)
        first_states = states = batch.run(self.lstms[:2], words) * state_mask
        # Each further pair of LSTMs has a residual connection.
        for index in range(2, len(self.lstms), 2):
            states = states + batch.run(self.lstms[index : index + 2], states) * mask(2 * dim)
        return self.output(torch.cat([words, states], dim=1)), first_states

    def save(self, path: Path) -> None:
        write_weights(path, self)

    def load(self, path: Path) -> None:
        """Load the weights from a safetensors file, which must match this network's shapes."""
        read_weights(path, self, "network")

    def compiled(self, features: Tensor) -> "CompiledNetwork":
        """Return a snapshot of the current weights for tagging.

        `features` [rows, dim] is the embedding table. On a CPU it is shared instead of copied.
        """
        weights = [dict(lstm.named_parameters()) for lstm in self.lstms]
        levels = []
        for pair in zip(weights[::2], weights[1::2], strict=True):
            input_weight = torch.cat([lstm["weight_ih_l0"] for lstm in pair])
            input_bias = torch.cat([lstm["bias_ih_l0"] for lstm in pair])
            recurrent = [pack_linear(lstm["weight_hh_l0"], lstm["bias_hh_l0"]) for lstm in pair]
            levels.append((pack_linear(input_weight, input_bias), recurrent))
        norm = _array(torch.stack([self.norm.weight, self.norm.bias]))
        output = pack_linear(self.output.weight, self.output.bias)
        return CompiledNetwork(_array(features), norm, levels, output, self.output.out_features)


class CompiledNetwork(NamedTuple):
    """The network's weights, packed for the kernels in `kernels.py`.

    Every sum is taken in a fixed order, so a sentence gets bit-identical logits in any batch.
    """

    features: Floats
    """The embedding table [rows, dim]."""
    norm: Floats
    """The scale and the shift [2, dim] of the layer norm."""
    levels: list[tuple[Floats, list[Floats]]]
    """For each pair of LSTMs, the joined input weights and each one's recurrent weights."""
    output: Floats
    outputs: int
    """The width of the output layer, without padding."""

    def scores(
        self, ids: NDArray[np.int32], lengths: Sequence[int], added: Floats | None = None
    ) -> Floats:
        """Return the outputs [words, outputs] for the feature `ids` [words, slots].

        The sentences are concatenated, and must be sorted with the longest first. `added`
        [words, dim + outputs] is what a `WordEncoder` adds to the embeddings and to the outputs.
        """
        table, dim = self.features, self.features.shape[1]
        if added is not None:
            table = table[ids].sum(axis=1) + added[:, :dim]
            ids = np.arange(len(ids), dtype=np.int32)[:, None]
        states = embed_words(ids, table, self.norm)
        sizes = np.array(lengths, np.int64)
        for level, (inputs, recurrent) in enumerate(self.levels):
            start, stop = (dim, 3 * dim) if level else (0, dim)
            gates = affine(states, start, stop, inputs)
            for direction in range(2):
                add_lstm(gates, direction, recurrent[direction], sizes, states)
        outputs = affine(states, 0, 3 * dim, self.output)[: len(ids), : self.outputs]
        return outputs if added is None else outputs + added[:, dim:]


class _PaddedBatch:
    """Lays concatenated sentences out as the padded [steps, sentences, width] that LSTMs take.

    For the backward LSTM, sentences are reversed before they are padded, so neither LSTM reads
    padding before a word. PyTorch's packed sequences do the same, but cannot use its fast CPU
    kernels.
    """

    def __init__(self, lengths: Tensor) -> None:
        self._steps, self._rows = _round_up(int(lengths.max())), _round_up(len(lengths))
        sentence, position = word_places(lengths)
        steps = position, lengths[sentence] - 1 - position
        self._places = [step * self._rows + sentence for step in steps]

    def run(self, lstms: nn.ModuleList, inputs: Tensor) -> Tensor:
        """Return the states [words, 2·dim] of a pair of LSTMs on `inputs` [words, width]."""
        states = []
        for lstm, places in zip(lstms, self._places, strict=True):
            padded = inputs.new_zeros(self._steps * self._rows, inputs.shape[1])
            outputs, _ = lstm(
                padded.index_copy_(0, places, inputs).view(self._steps, self._rows, -1)
            )
            states.append(outputs.flatten(0, 1).index_select(0, places))
        return torch.cat(states, dim=1)


def _round_up(size: int) -> int:
    """Round up to three significant bits, to limit the number of distinct input shapes.

    PyTorch caches about a megabyte for each shape of LSTM input.
    """
    unit = 1 << max(size.bit_length() - 3, 0)
    return size + -size % unit


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().contiguous().numpy()
