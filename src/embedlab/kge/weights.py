"""A model with its rows."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from embedlab.core.jit import Ids
from embedlab.kge.model import Model, Side


@dataclass(frozen=True)
class Weights:
    model: Model
    entities: Tensor
    """[entities, dim]"""
    relations: Tensor
    """[relations, relation_dim]. With `reciprocal`, as many rows again follow for head queries."""
    scale: Tensor
    """[1, 1]: multiplies similarities. It stays 1 unless the comparator learns it."""
    reciprocal: bool

    @classmethod
    def initial(
        cls, model: Model, entities: int, relations: int, *, reciprocal: bool, seed: int
    ) -> Self:
        generator = torch.Generator().manual_seed(seed)
        return cls(
            model,
            model.initial_entities(entities, generator),
            model.initial_relations(relations * (1 + reciprocal), generator),
            torch.tensor([[model.comparator.initial_scale or 1.0]]),
            reciprocal,
        )

    def tensors(self) -> dict[str, Tensor]:
        return {"entities": self.entities, "relations": self.relations, "scale": self.scale}

    def to(self, device: torch.device, *, copy: bool = False) -> Self:
        return self.with_tensors(*(t.to(device, copy=copy) for t in self.tensors().values()))

    def with_tensors(self, entities: Tensor, relations: Tensor, scale: Tensor) -> Self:
        return replace(self, entities=entities, relations=relations, scale=scale)

    def asking(self, relations: Ids, side: Side) -> tuple[Ids, Side]:
        """The rows of `relations`, and the side to tell the model, in a query for `side`."""
        if self.reciprocal and side is Side.HEAD:
            return relations + len(self.relations) // 2, Side.TAIL
        return relations, side
