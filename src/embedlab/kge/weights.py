"""A model with its rows."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from embedlab.core.group import ALONE, Group
from embedlab.core.jit import Ids
from embedlab.core.mapped import scratch_array
from embedlab.core.shards import own_rows
from embedlab.core.tensors import piece_rows, pieces
from embedlab.kge.model import Model, Side


@dataclass(frozen=True)
class Weights:
    model: Model
    entities: Tensor
    """[entities, dim]: in a `group`, this rank's shard. They may lie apart from the others."""
    relations: Tensor
    """[relations, relation_dim]. With `reciprocal`, as many rows again follow for head queries."""
    scale: Tensor
    """[1, 1]: multiplies similarities. It stays 1 unless the comparator learns it."""
    reciprocal: bool
    group: Group = field(default_factory=lambda: ALONE)

    @classmethod
    def initial(
        cls,
        model: Model,
        entities: int,
        relations: int,
        *,
        reciprocal: bool,
        seed: int,
        group: Group = ALONE,
        file_in: Path | None = None,
    ) -> Self:
        """On the CPU. With `file_in`, a folder, the entities lie in a file there."""
        generator = torch.Generator().manual_seed(seed)
        if group.size == 1 and file_in is None:
            rows = model.initial_entities(entities, generator)
        else:
            shape = len(own_rows(entities, group)), model.dim
            rows = torch.from_numpy(
                np.empty(shape, np.float32)
                if file_in is None
                else scratch_array(shape, np.float32, file_in, random_access=True)
            )
            # Every rank draws every row, so the start is the same for any number of them.
            step = max(1, piece_rows(rows) // group.size)
            own = pieces(rows, rows=step)
            for start in range(0, entities, step * group.size):
                drawn = model.initial_entities(min(step * group.size, entities - start), generator)
                if len(kept := drawn[group.rank :: group.size]):
                    next(own)[0].copy_(kept)
        return cls(
            model,
            rows,
            model.initial_relations(relations * (1 + reciprocal), generator),
            torch.tensor([[model.comparator.initial_scale or 1.0]]),
            reciprocal,
            group,
        )

    def tensors(self) -> dict[str, Tensor]:
        return {"entities": self.entities, "relations": self.relations, "scale": self.scale}

    def to(self, device: torch.device) -> Self:
        return self.with_tensors(*(t.to(device) for t in self.tensors().values()))

    def computed_on(self, device: torch.device) -> Self:
        """The entities stay where they are, and go to `device` as they are needed."""
        return self.with_tensors(self.entities, self.relations.to(device), self.scale.to(device))

    def with_tensors(self, entities: Tensor, relations: Tensor, scale: Tensor) -> Self:
        return replace(self, entities=entities, relations=relations, scale=scale)

    def asking(self, relations: Ids, side: Side) -> tuple[Ids, Side]:
        """The rows of `relations`, and the side to tell the model, in a query for `side`."""
        if self.reciprocal and side is Side.HEAD:
            return relations + len(self.relations) // 2, Side.TAIL
        return relations, side
