"""ComplEx: DistMult over complex numbers, which can model asymmetric relations."""

from torch import Tensor

from embedlab.kge.models.base import Defaults, Model, Side
from embedlab.kge.models.comparators import Dot
from embedlab.kge.models.complex_numbers import complex_product


class ComplEx(Model):
    """Scores a triple as Re Σ h·r·conj(t).

    Trouillon et al., 2016, "Complex Embeddings for Simple Link Prediction".
    """

    defaults = Defaults(
        dim=256,
        learning_rate=0.3,
        relation_rate_factor=3.0,
        examples=14_000_000,
        regularisation_factor=1.0,
        piloted=True,
    )
    comparator = Dot()
    entity_numbers = relation_numbers = "complex"

    def query(self, entity: Tensor, relation: Tensor, side: Side) -> Tensor:
        return complex_product(entity, relation, conjugate=side is Side.HEAD)

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        return complex_product(tail, head, conjugate=True)
