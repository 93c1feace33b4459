"""What an engine does."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from embedlab.kge.batches import Batch
from embedlab.kge.losses import Loss, Penalty
from embedlab.kge.weights import Weights


class Objective(NamedTuple):
    loss: Loss
    entity_penalty: Penalty
    relation_penalty: Penalty


class Gradients(NamedTuple):
    """Of a batch's summed loss, for each row that it used."""

    loss: float
    anchors: Tensor
    answers: Tensor
    negatives: Tensor
    relations: Tensor
    scale: float


class Engine(ABC):
    name: ClassVar[str]

    def __init__(self, weights: Weights) -> None:
        self.weights, self.model = weights, weights.model

    @abstractmethod
    def gradients(self, batch: Batch, objective: Objective) -> Gradients:
        """Valid until the next call."""

    @abstractmethod
    def similarities(self, targets: Tensor, probes: Tensor) -> Tensor:
        """[candidates, width] against [queries, width] gives [candidates, queries].

        Valid until the next call.
        """

    @abstractmethod
    def count(self, scores: Tensor, truths: Tensor) -> Tensor:
        """[3, queries]: how many of each column's scores are above, at and below its truth."""

    def _probes(self, anchors: Tensor, relations: Tensor, batch: Batch) -> Tensor:
        if batch.dropout is not None:
            anchors = anchors * torch.from_numpy(batch.dropout).to(anchors.device)
        return self.model.probes(anchors, relations, batch.side)
