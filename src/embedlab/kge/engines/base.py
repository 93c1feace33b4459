"""The interface that both engines implement."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from embedlab.kge.models.losses import Objective
from embedlab.kge.models.weights import Weights
from embedlab.kge.training.batches import Batch


class Queries(NamedTuple):
    """A batch's query vectors, with the embeddings that autograd traces them back to."""

    vectors: Tensor
    """The queries [chunks, n, width], ready for the comparator."""
    anchors: Tensor
    """The embeddings [chunks, n, dim] of the known entities."""
    relations: Tensor
    """The embeddings [chunks, n or 1, relation_dim] of the relations."""


class Gradients(NamedTuple):
    """A batch's summed loss, and its gradient for each embedding that the batch used.

    Each tensor has the shape of the `Batch` field of the same name, followed by the embedding size.
    """

    loss: float
    anchors: Tensor
    answers: Tensor
    negatives: Tensor
    relations: Tensor
    scale: float

    @property
    def entities(self) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients for entities, in the order of `Batch.entity_ids`."""
        return self.anchors, self.answers, self.negatives


class Engine(ABC):
    """Computes gradients for training, and similarities for ranking, from `weights`."""

    name: ClassVar[str]
    """The value of the `engine` setting that selects this engine."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.model = weights, weights.model
        self.device = weights.relations.device

    def gradients(self, batch: Batch, entity_table: Tensor, objective: Objective) -> Gradients:
        """Return the loss and the gradients of a batch, whose entity ids index `entity_table`.

        The result is valid until the next call.
        """
        # Look up the embeddings of each example's known entity and its relation.
        anchors = self.look_up("anchors", entity_table, batch.anchors)
        relations = self.look_up("relations", self.weights.relations, batch.relations)
        # The model combines them into a query vector, such as h + r for TransE.
        queries = self.build_queries(batch, anchors, relations)
        # Compare each query with its answer and its negatives, and backpropagate.
        return self.loss_and_gradients(batch, queries, entity_table, objective)

    @abstractmethod
    def look_up(self, name: str, table: Tensor, ids: NDArray[Any]) -> Tensor:
        """Copy the rows `ids` [...] of `table` to a tensor [..., dim] that requires gradients.

        The result is valid until the next lookup with the same `name`.
        """

    def build_queries(self, batch: Batch, anchors: Tensor, relations: Tensor) -> Queries:
        """Apply dropout to the anchors' embeddings, and let the model turn them into queries."""
        dropped = anchors if batch.dropout is None else anchors * self.tensor(batch.dropout)
        return Queries(self.model.probes(dropped, relations, batch.side), anchors, relations)

    @abstractmethod
    def loss_and_gradients(
        self, batch: Batch, queries: Queries, entity_table: Tensor, objective: Objective
    ) -> Gradients:
        """Score each query against its answer and its negatives, and backpropagate the loss."""

    @abstractmethod
    def similarities(self, candidates: Tensor, queries: Tensor) -> Tensor:
        """Compare `candidates` [m, width] with `queries` [n, width], giving [m, n].

        The result is valid until the next call.
        """

    @abstractmethod
    def count(self, scores: Tensor, true_scores: Tensor) -> Tensor:
        """Count the `scores` [m, n] above, equal to and below each column's true score [n].

        The result has the shape [3, n].
        """

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """Return `array` as a tensor on the engine's device."""
        return torch.from_numpy(array).to(self.device)
