"""The network: a bidirectional LSTM that all layers share, and their label scores."""

import torch
from torch import Tensor, nn

from embedlab.core.jit import Floats
from embedlab.tagger.kernels import NORM_EPSILON, Arrays


class Network(nn.Module):
    """`kernels.label_scores` is its compiled twin: change the two together."""

    def __init__(self, dim: int, labels: int) -> None:
        super().__init__()
        if dim % 8:
            raise ValueError("dim must be a multiple of 8")
        self.norm = nn.LayerNorm(dim, eps=NORM_EPSILON)
        self.lstms = nn.ModuleList(nn.LSTM(dim, dim) for _ in range(2))
        self.output = nn.Linear(3 * dim, labels)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """The scores [words, labels] of all layers' labels, side by side."""
        scores: Tensor = self.output(self.encode(vectors, lengths))
        return scores

    def encode(self, vectors: Tensor, lengths: Tensor, kept: Tensor | None = None) -> Tensor:
        """Each word's own, forward and backward state: [words, 3·dim].

        `vectors` [words, dim] holds sentences of `lengths` end to end. `kept` [words, 3·dim] is
        a dropout mask.
        """
        dim, rows, steps = vectors.shape[1], _rounded(len(lengths)), _rounded(int(lengths.max()))
        masks = (1.0, 1.0, 1.0) if kept is None else kept.split(dim, dim=1)
        words = self.norm(vectors) * masks[0]
        states = [words]
        # Sentences are reversed before they are padded, so that neither LSTM reads padding before
        # a word. PyTorch's packed sequences do the same, but leave its fast CPU kernels.
        for lstm, places, mask in zip(self.lstms, _places(lengths, rows), masks[1:], strict=True):
            padded = words.new_zeros(steps * rows, dim).index_copy_(0, places, words)
            outputs, _ = lstm(padded.view(steps, rows, dim))
            states.append(outputs.reshape(-1, dim).index_select(0, places) * mask)
        return torch.cat(states, dim=1)

    def arrays(self, features: Tensor) -> Arrays:
        """The weights as they are now, for the kernel. `features` is not copied on a CPU."""
        sides = [dict(lstm.named_parameters()) for lstm in self.lstms]
        return Arrays(
            features=_array(features),
            norm=_array(torch.stack([self.norm.weight, self.norm.bias])),
            inputs=_array(torch.stack([side["weight_ih_l0"].T for side in sides])),
            recurrent=_array(torch.stack([side["weight_hh_l0"].T for side in sides])),
            gate_bias=_array(torch.stack([s["bias_ih_l0"] + s["bias_hh_l0"] for s in sides])),
            output=_array(self.output.weight.T),
            output_bias=_array(self.output.bias),
        )


def _rounded(size: int) -> int:
    """Up to three significant bits. PyTorch keeps a megabyte for each shape of LSTM input."""
    unit = 1 << max(size.bit_length() - 3, 0)
    return size + -size % unit


def _places(lengths: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Where each word goes in a flat [steps · rows] grid: in order, and reversed."""
    sentence = torch.repeat_interleave(lengths)
    position = torch.arange(len(sentence), device=lengths.device)
    position -= (lengths.cumsum(0) - lengths)[sentence]
    return position * rows + sentence, (lengths[sentence] - 1 - position) * rows + sentence


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().contiguous().numpy()
