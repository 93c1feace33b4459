"""DistMult: a bilinear model with a diagonal matrix for each relation."""

from torch import Tensor

from embedlab.kge.models.base import Defaults, Model, Side
from embedlab.kge.models.comparators import Dot


class DistMult(Model):
    """Scores a triple as Σ h·r·t, which is symmetric in the head and the tail.

    Yang et al., 2015, "Embedding Entities and Relations for Learning and Inference in Knowledge
    Bases".
    """

    defaults = Defaults(
        dim=256,
        learning_rate=0.3,
        relation_rate_factor=3.0,
        examples=4_000_000,
        regularisation_factor=1.0,
    )
    comparator = Dot()

    def query(self, entity: Tensor, relation: Tensor, side: Side) -> Tensor:
        return entity * relation

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        return head * tail
