"""One epoch and one step of training, for both the word layers and the segmenter.

Start with `Trainer.step`. The loop over epochs, with its early stopping and checkpoints, is
`embedlab.training.loop.fit`.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from embedlab.jit.compiler import Ids
from embedlab.reporter import Metrics, Reporter, prefixed
from embedlab.tagger.data.batches import Compounding, epoch_batches
from embedlab.tagger.model.network import Dropout, Network
from embedlab.tagger.model.pretrained import Pretrained
from embedlab.tagger.settings import TrainSettings
from embedlab.tagger.training.adamw import AdamW
from embedlab.tagger.training.encoding import Encoded
from embedlab.tagger.training.losses import NEIGHBOUR_WEIGHT, NeighbourLoss, supervised_loss
from embedlab.training.devices import find_device
from embedlab.training.embedding_table import EmbeddingTable
from embedlab.training.loop import Work, fit

if TYPE_CHECKING:
    from embedlab.encoders.transformer import Transformer
    from embedlab.tagger.training.fine_tuning import FineTuning

RARITY = 2.0
"""A feature that occurs n times is dropped with probability RARITY / (RARITY + n)."""
FEATURE_DROPOUT = 0.1
"""Any feature, however frequent, is also dropped with this probability."""
_SUBWORD_JITTER = 1.05
"""An encoder's time grows with the padding, so its batches are sorted by length more strictly."""


class Trainer(ABC):
    """Holds a model's weights and optimisers, and trains them.

    A subclass supplies the data, by implementing `encode` and `dev_scores`. For the segmenter,
    read "character" wherever this module says "word".

    `settings` must be resolved. Each word has `slots` features, and `feature_counts` says how often
    each known feature occurs. `labels` holds the labels of each layer, with any `deprel` last.
    """

    unit: str
    """What the training examples are called in the metrics: `words` or `characters`."""
    examples_per_epoch: int

    def __init__(
        self,
        settings: TrainSettings,
        labels: Mapping[str, Sequence[str]],
        feature_counts: Sequence[int],
        slots: int,
        pretrained: Pretrained | None = None,
        transformer: "Transformer | None" = None,
    ) -> None:
        assert settings.epochs and settings.depth
        self.settings, self.pretrained = settings, pretrained
        self._epochs, self._slots = settings.epochs, slots
        self._device = device = find_device(settings.device)
        self._label_counts = [len(names) for layer, names in labels.items() if layer != "deprel"]
        # The first `slots` rows of the table stand for unknown features.
        row_counts = np.array([0] * slots + list(feature_counts), np.float32)
        self._drop_probability = RARITY / (RARITY + row_counts)

        dim = settings.dim
        first_layer_size = next(map(len, labels.values()), 1)
        with torch.random.fork_rng(devices=[]):
            # `torch.manual_seed` would also reset the generators of the GPUs.
            torch.default_generator.manual_seed(settings.seed)
            self.table = EmbeddingTable(torch.randn(len(row_counts), dim).mul_(0.1).to(device))
            self.network = Network.for_labels(labels, dim, settings.depth).to(device)
            self._neighbour_loss = NeighbourLoss(dim, first_layer_size).to(device)
            self.fine_tuning = self._start_fine_tuning(transformer) if transformer else None
        self.projection = torch.zeros(pretrained.width if pretrained else 0, dim).to(device)
        """The matrix [pretrained width, dim] that maps pretrained vectors to the model's width."""
        parameters: list[Tensor] = [*self.network.parameters(), *self._neighbour_loss.parameters()]
        if pretrained:
            parameters.append(self.projection.requires_grad_())
        if self.fine_tuning:
            parameters += self.fine_tuning.encoder.head.parameters()
        self._adamw = AdamW(parameters)

        self._batch_size_at = Compounding(
            settings.min_batch_size, settings.max_batch_size, settings.batch_accel
        )
        self._steps = torch.zeros((), dtype=torch.int64)  # A tensor, so that checkpoints hold it.
        self._fixed_data: Encoded | None = None

    def _start_fine_tuning(self, transformer: "Transformer") -> "FineTuning":
        from embedlab.tagger.model.word_encoder import WordEncoder
        from embedlab.tagger.training.fine_tuning import FineTuning

        self.table.weights.mul_(0.1)  # Random embeddings would drown what the encoder knows.
        width = self.settings.dim + self.network.output.out_features
        return FineTuning(WordEncoder(transformer, width).to(self._device), self.settings)

    @abstractmethod
    def encode(self, epoch: int) -> Encoded:
        """Return the training data of `epoch`. It varies by epoch only if there are augmenters."""

    @abstractmethod
    def dev_scores(self) -> Metrics:
        """Return the dev scores of the current weights. Early stopping uses their mean."""

    def run(self, reporter: Reporter, checkpoints: Path | None, share_of_time: float) -> Metrics:
        """Train for up to `share_of_time` × `max_seconds`, and return the `train/` metrics."""
        if not self.settings.augment:
            self._fixed_data = self.encode(0)
        digest = (self._fixed_data or self.encode(0)).digest() if checkpoints else ""
        if self.fine_tuning:
            digest += self.fine_tuning.encoder.transformer.files.revision
        schedule = self.settings.with_share_of_time(share_of_time)
        return fit(self, schedule, reporter, checkpoints, data=digest)

    def train_epoch(self, epoch: int) -> Generator[Work, None, None]:
        """Take a step on each batch of `epoch`, which counts from 1, and yield each loss."""
        data = self._fixed_data or self.encode(epoch)
        rng = np.random.default_rng([self.settings.seed, epoch])
        sentences, done = len(data.lengths), 0
        mean_length = len(data.labels) / sentences
        for indices in self._batches(data, rng):
            batch = data.select(indices)
            # Batches hold sentences of similar length, so dividing by the batch's own word count
            # would give the words of short sentences more weight.
            loss_scale = 1 / (mean_length * self._batch_size_at(int(self._steps)))
            # Both learning rates decay linearly to zero over the whole training.
            decay = 1 - (epoch - 1 + done / sentences) / self._epochs
            loss = self.step(batch, loss_scale, decay, rng)
            self._steps += 1
            done += len(indices)
            yield Work(loss, len(batch.labels))

    def _batches(self, data: Encoded, rng: np.random.Generator) -> Iterator[Ids]:
        schedule = self._batch_size_at, int(self._steps), rng
        if self.fine_tuning is None:
            return epoch_batches(data.lengths, *schedule)
        subwords = np.array(list(map(self.fine_tuning.encoder.count_subwords, data.words)))
        return epoch_batches(subwords, *schedule, jitter=_SUBWORD_JITTER)

    def step(
        self, batch: Encoded, loss_scale: float, decay: float, rng: np.random.Generator
    ) -> float:
        """Update the weights on one batch, and return its supervised loss, summed over words."""
        # 1. Batch: feature ids [words, slots], gold labels [words, layers], lengths [sentences].
        ids = self._tensor(self._drop_features(batch.features[:, : self._slots], rng))
        gold, lengths = self._tensor(batch.labels), self._tensor(batch.lengths)

        # 2. Look up: a word's vector [dim] is the sum of its features' rows. The table stays
        # outside autograd, so that a step costs time only for the rows that it uses.
        vectors = embedding_bag(ids, self.table.weights, mode="sum").requires_grad_()
        inputs = self._add_pretrained(vectors, batch, rng)

        # 3. Score: the LSTMs read each sentence, and give the logits of every layer.
        dropout = partial(self._dropout_mask, len(ids), rng)
        outputs, states = self._score(inputs, batch, lengths, dropout)

        # 4. Loss: cross-entropy on each layer, plus the auxiliary loss on neighbouring tags.
        parser = self.network.biaffine
        loss = supervised_loss(outputs, self._label_counts, parser, gold, lengths, dropout)
        total = loss + NEIGHBOUR_WEIGHT * self._neighbour_loss(states, gold[:, 0], lengths)

        # 5. Update: Adagrad for the feature rows, and AdamW for the rest. Since a word's vector is
        # a sum, each of its rows has the same gradient as the vector.
        pretrained = self.fine_tuning.parameters if self.fine_tuning else []
        trained = [vectors, *self._adamw.parameters, *pretrained]
        vector_gradients, *gradients = torch.autograd.grad(
            loss_scale * total, trained, materialize_grads=True
        )
        feature_rate = decay * self.settings.feature_learning_rate
        self.table.update(ids.T.unbind(), [vector_gradients] * self._slots, feature_rate)
        own = len(self._adamw.parameters)
        self._adamw.step(gradients[:own], decay * self.settings.learning_rate)
        if self.fine_tuning:
            self.fine_tuning.step(gradients[own:], decay)
        return loss.item()

    def _score(
        self, inputs: Tensor, batch: Encoded, lengths: Tensor, dropout: Dropout
    ) -> tuple[Tensor, Tensor]:
        """Run the network. An encoder adds to both its inputs [words, dim] and its outputs."""
        to_outputs = None
        if self.fine_tuning:
            encoder = self.fine_tuning.encoder
            added = encoder(batch.words, dropout(encoder.head.in_features))
            to_inputs, to_outputs = added.tensor_split([inputs.shape[1]], dim=1)
            inputs = inputs + to_inputs
        outputs, states = self.network(inputs, lengths, dropout)
        return (outputs if to_outputs is None else outputs + to_outputs), states

    def validate(self) -> tuple[float | None, Metrics]:
        """Return the mean dev score, or None without dev data, and this epoch's metrics."""
        scores = self.dev_scores()
        metrics = prefixed("dev", scores)
        metrics["train/batch_size"] = self._batch_size_at(int(self._steps) - 1)
        return (fmean(scores.values()) if scores else None), metrics

    def weights(self) -> Mapping[str, Tensor]:
        """Return the live tensors that make up the model."""
        weights = {"features": self.table.weights, **self.network.state_dict()}
        if self.pretrained:
            weights["projection"] = self.projection.detach()
        return weights | (self.fine_tuning.weights() if self.fine_tuning else {})

    def state(self) -> Mapping[str, Tensor]:
        """Return the other live tensors that a checkpoint needs. Stored ones rely on the order."""
        auxiliary = self._neighbour_loss.state_dict().values()
        tensors = [self.table.state, *auxiliary, *self._adamw.state()]
        if self.fine_tuning:
            tensors += self.fine_tuning.state()
        return {"steps": self._steps} | {str(index): t for index, t in enumerate(tensors)}

    def _drop_features(self, ids: NDArray[np.int32], rng: np.random.Generator) -> Ids:
        """Replace some of `ids` [words, slots] with the row of their slot's unknown feature.

        One random draw decides on all of a word's rare features, so that the word looks unseen.
        This extends the word dropout of Kiperwasser and Goldberg, 2016, "Simple and Accurate
        Dependency Parsing Using Bidirectional LSTM Feature Representations".
        """
        rare = rng.random((len(ids), 1), np.float32) < self._drop_probability[ids]
        dropped = rng.random(ids.shape, np.float32) < FEATURE_DROPOUT
        return np.where(rare | dropped, np.arange(self._slots), ids)

    def _add_pretrained(self, vectors: Tensor, batch: Encoded, rng: np.random.Generator) -> Tensor:
        """Add each word's projected pretrained vector, if any, to `vectors` [words, dim]."""
        if self.pretrained is None:
            return vectors
        ids = batch.features[:, self._slots].astype(np.int64) - len(self.table.weights)
        # Dropping some vectors prepares the tagger for words that have none.
        ids[rng.random(len(ids), np.float32) < FEATURE_DROPOUT] = 0
        return vectors.addmm(self._tensor(self.pretrained.inputs(ids)), self.projection)

    def _dropout_mask(self, words: int, rng: np.random.Generator, width: int) -> Tensor:
        """Return a mask [words, width]. It is drawn from `rng`, so resuming reproduces it."""
        dropout = self.settings.dropout
        draws = self._tensor(rng.random((words, width), np.float32))
        return draws.ge_(dropout).div_(1 - dropout)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)
