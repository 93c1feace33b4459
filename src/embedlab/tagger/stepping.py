"""One step of training: noise, the loss, and the update."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding_bag
from torch.optim.adamw import adamw

from embedlab.core.devices import find_device
from embedlab.core.jit import Ids
from embedlab.core.table import EmbeddingTable
from embedlab.tagger.encoding import UNANNOTATED, Encoded
from embedlab.tagger.features import SLOTS
from embedlab.tagger.network import Network
from embedlab.tagger.pretrained import Pretrained
from embedlab.tagger.settings import TrainSettings

RARITY = 2.0
"""A feature that occurs n times is hidden RARITY / (RARITY + n) of the time."""
FEATURE_DROPOUT = 0.1
LABEL_SMOOTHING = 0.05
NEIGHBOUR_WEIGHT = 0.3
WEIGHT_DECAY = 0.05


class Stepper:
    """Holds everything that is learnt. `sizes` are the layers' numbers of labels."""

    def __init__(
        self,
        feature_counts: Sequence[int],
        sizes: Sequence[int],
        settings: TrainSettings,
        pretrained: Pretrained | None = None,
    ) -> None:
        self._sizes, self._settings, self._pretrained = list(sizes), settings, pretrained
        self._device, dim = find_device(settings.device), settings.dim
        self._rarity = RARITY / (RARITY + np.array([0] * SLOTS + [*feature_counts], np.float32))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            rows = torch.randn(len(self._rarity), dim).mul_(0.1)
            self.table = EmbeddingTable(rows.to(self._device))
            self.network = Network(dim, sum(sizes)).to(self._device)
            self._guesses = nn.ModuleList(nn.Linear(dim, sizes[0]) for _ in range(2))
        self._guesses.to(self._device)
        self._parameters: list[Tensor] = [*self.network.parameters(), *self._guesses.parameters()]
        self.projection = torch.zeros(pretrained.width if pretrained else 0, dim).to(self._device)
        if pretrained:
            self._parameters.append(self.projection.requires_grad_())
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._counts = [parameter.new_zeros(()) for parameter in self._parameters]

    def weights(self) -> dict[str, Tensor]:
        weights = {"features": self.table.weights, **self.network.state_dict()}
        return weights | ({"projection": self.projection.detach()} if self._pretrained else {})

    def state(self) -> dict[str, Tensor]:
        tensors = [self.table.state, *self._guesses.state_dict().values()]
        tensors += [*self._means, *self._squares, *self._counts]
        return {str(index): tensor for index, tensor in enumerate(tensors)}

    def step(self, batch: Encoded, weight: float, pace: float, rng: np.random.Generator) -> float:
        """Learn from `weight` × the loss at `pace` × the learning rates. Returns the loss."""
        ids = self._tensor(self._with_features_hidden(batch.features[:, :SLOTS], rng))
        labels, lengths = self._tensor(batch.labels), self._tensor(batch.lengths)
        vectors = embedding_bag(ids, self.table.weights, mode="sum").requires_grad_()
        inputs = self._with_pretrained(vectors, batch, rng)
        states = self.network.encode(inputs, lengths, self._dropout_mask(len(ids), rng))
        scores = self.network.output(states).split(self._sizes, dim=1)
        loss = torch.stack([*map(_loss, scores, labels.T)]).sum()
        total = loss + NEIGHBOUR_WEIGHT * self._neighbour_loss(states, labels[:, 0], lengths)
        by_vector, *gradients = torch.autograd.grad(weight * total, [vectors, *self._parameters])
        rate = pace * self._settings.feature_learning_rate
        self.table.update(ids.T.unbind(), [by_vector] * SLOTS, rate)
        self._adamw(gradients, pace * self._settings.learning_rate)
        return loss.item()

    def _with_features_hidden(self, ids: NDArray[np.int32], rng: np.random.Generator) -> Ids:
        """One draw hides all of a word's rare features together, so that it looks unseen."""
        rare = rng.random((len(ids), 1), np.float32) < self._rarity[ids]
        dropped = rng.random(ids.shape, np.float32) < FEATURE_DROPOUT
        return np.where(rare | dropped, np.arange(SLOTS), ids)

    def _with_pretrained(self, vectors: Tensor, batch: Encoded, rng: np.random.Generator) -> Tensor:
        """Some words lose their vector, which prepares the tagger for those that have none."""
        if self._pretrained is None:
            return vectors
        ids = batch.features[:, SLOTS].astype(np.int64) - len(self.table.weights)
        ids[rng.random(len(ids), np.float32) < FEATURE_DROPOUT] = 0
        return vectors.addmm(self._tensor(self._pretrained.inputs(ids)), self.projection)

    def _dropout_mask(self, words: int, rng: np.random.Generator) -> Tensor:
        dropout = self._settings.dropout
        draws = self._tensor(rng.random((words, 3 * self._settings.dim), np.float32))
        return draws.ge_(dropout).div_(1 - dropout)

    def _neighbour_loss(self, states: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        """Each LSTM also guesses the tag of the word that it reads next, to learn more context."""
        _, forward, backward = states.chunk(3, dim=1)
        ends = lengths.cumsum(0)
        following = labels.roll(-1).index_fill_(0, ends - 1, UNANNOTATED)
        preceding = labels.roll(1).index_fill_(0, ends - lengths, UNANNOTATED)
        ahead, behind = self._guesses
        return _loss(ahead(forward), following) + _loss(behind(backward), preceding)

    @torch.no_grad()
    def _adamw(self, gradients: Sequence[Tensor], rate: float) -> None:
        # The function, because the class takes seconds to import and hides its state until used.
        adamw(
            self._parameters,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            self._counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=rate,
            weight_decay=WEIGHT_DECAY,
            eps=1e-8,
            maximize=False,
        )

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _loss(scores: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(
        scores, labels, ignore_index=UNANNOTATED, reduction="sum", label_smoothing=LABEL_SMOOTHING
    )
