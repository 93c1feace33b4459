"""The base class of graph models.

A model scores a triple in three parts. `query` combines the known entity with the relation,
`project` optionally transforms the candidate answers, and a comparator measures their similarity.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import StrEnum
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from embedlab.errors import EmbedlabError
from embedlab.kge.models.comparators import Comparator
from embedlab.numeric.precision import float32_by_default

Numbers = Literal["real", "complex", "angle"]
"""How the values of an embedding are interpreted, which matters to the regulariser."""


class Side(StrEnum):
    """The end of a triple that a query asks for."""

    HEAD = "head"
    """The query is (?, relation, entity)."""
    TAIL = "tail"
    """The query is (entity, relation, ?)."""


class Defaults(NamedTuple):
    """A model's default hyperparameters. `training/recipes.py` scales them to the graph."""

    dim: int
    """The number of real values in an entity's embedding."""
    learning_rate: float
    """The learning rate for entities."""
    relation_rate_factor: float
    """The learning rate for relations, as a multiple of that for entities."""
    examples: int
    """About how many positive examples to train on. This decides the number of epochs."""
    regularisation_factor: float = 0.0
    """A multiplier for the regularisation weight that the graph's density suggests."""
    piloted: bool = False
    """Whether pilot trainings choose the regularisation. See `training/pilots.py`."""


def overrides(instance: object, method: Callable[..., Any]) -> bool:
    """Return whether `instance` replaces the base class's `method`, in a subclass or on itself."""
    return getattr(getattr(instance, method.__name__), "__func__", None) is not method


class Model(ABC):
    """A score function for triples. It holds no weights: its methods are given embeddings.

    Entities have the shape [chunks, n, dim] and relations [chunks, n, relation_dim], where a chunk
    is a group of n examples in a batch. If `by_relation` is true, the examples of a chunk share one
    relation, and relations have the shape [chunks, 1, relation_dim].
    """

    defaults: ClassVar[Defaults]
    """A built-in model's default hyperparameters. Users' models get DistMult's or TransE's."""
    uses_norm: ClassVar[bool] = False
    """Whether a built-in model accepts the `norm` setting."""
    comparator: Comparator
    """The similarity function that compares a query with each candidate."""
    entity_numbers: ClassVar[Numbers] = "real"
    """Whether an entity's embedding holds real numbers, complex numbers or angles.

    Complex embeddings are stored as [real half, imaginary half]. Angles are not regularised.
    """
    relation_numbers: ClassVar[Numbers] = "real"
    """The same as `entity_numbers`, for the embeddings of relations."""
    halves: ClassVar[bool] = False
    """Whether an entity's embedding is two vectors of `width` numbers, as a complex one is."""

    def __init__(self, dim: int, *, norm: int = 2, margin: float = 12.0) -> None:
        halves = self.halves or self.entity_numbers == "complex"
        if halves and dim % 2:
            raise EmbedlabError(
                f"this model's embeddings have two halves, so `dim` must be even, not {dim}."
            )
        self.dim = dim
        """The number of real values in an entity's embedding."""
        self.norm = norm
        """The `norm` setting, 1 or 2, for a model that has a choice of distance."""
        self.margin = margin
        """The `margin` setting, written γ in the formulas."""
        self.width = dim // 2 if halves else dim
        """The length of each half of an entity's embedding, or `dim` if it has no halves."""
        self.rho = (margin + 2) / self.width
        """The embedding range ρ. A distance model's weights start uniform in [−ρ, ρ]."""

    @abstractmethod
    def query(self, entity: Tensor, relation: Tensor, side: Side) -> Tensor:
        """Return the query vectors, which the candidates for `side` are compared with.

        `entity` holds the embeddings of the known end of each triple.
        """

    def relation_query(self, head: Tensor, tail: Tensor) -> Tensor:
        """Return vectors whose dot product with a relation's embedding is the triple's score.

        Only a model that defines this can be trained with `relation_prediction`.
        """
        raise NotImplementedError

    def project(self, candidates: Tensor, relation: Tensor) -> Tensor:
        """Transform the candidates [chunks or 1, m, dim] by each chunk's relation.

        By default, they are returned unchanged.
        """
        return candidates

    @property
    def projects(self) -> bool:
        """Whether the model transforms candidates, by overriding `project` or `targets`."""
        return overrides(self, Model.project) or overrides(self, Model.targets)

    @property
    def by_relation(self) -> bool:
        """Whether triples are grouped by relation, so that a chunk needs only one relation."""
        return self.projects

    @property
    def relation_dim(self) -> int:
        """The number of real values in a relation's embedding."""
        return self.dim

    @property
    def offset(self) -> float:
        """The constant added to every score: γ for a distance model, and otherwise 0."""
        return self.margin if self.comparator.is_distance else 0.0

    def initial_entities(self, count: int, generator: torch.Generator) -> Tensor:
        """Return initial embeddings [count, dim]. A large table is filled by several calls."""
        return self._uniform(count, self.dim, generator)

    def initial_relations(self, count: int, generator: torch.Generator) -> Tensor:
        """Return initial embeddings [count, relation_dim]."""
        return self._uniform(count, self.relation_dim, generator)

    def _uniform(self, count: int, width: int, generator: torch.Generator) -> Tensor:
        spread = self.rho if self.comparator.is_distance else 0.01
        # NumPy allocates huge pages, which PyTorch does not. They speed up random row lookups.
        rows = torch.from_numpy(np.empty((count, width), np.float32))
        return rows.uniform_(-spread, spread, generator=generator)

    @float32_by_default()
    def targets(self, candidates: Tensor, relation: Tensor) -> Tensor:
        """Project the candidates, and convert them to the comparator's features."""
        return self.comparator.features(self.project(candidates, relation))

    @float32_by_default()
    def probes(self, entity: Tensor, relation: Tensor, side: Side) -> Tensor:
        """Build the query vectors, and convert them to the comparator's features."""
        return self.comparator.features(self.query(entity, relation, side))
