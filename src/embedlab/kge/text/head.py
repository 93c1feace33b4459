"""The text head: a small network that answers queries from the frozen text vectors.

It has two towers, as in Wang et al. (2022), "SimKGC". One turns a query into a vector and the other
a candidate, and the score is their cosine. Each tower reads an entity's own text and those of some
neighbours, like one layer of a relational graph network. It has no weights for any entity, so it
applies to entities that are added later.
"""

from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from embedlab.io.weight_files import read_weights, write_weights
from embedlab.kge.text.neighbourhoods import Neighbourhoods
from embedlab.numeric.precision import float32_by_default

SCALE = 20.0
"""A cosine times this is a logit."""
_HIDDEN, _EDGE_CODE = 512, 16
_GAIN = 3.0
"""The weights of single relations are multiplied by this, so that they learn faster."""


class _Tower(nn.Module):
    """Maps an entity and its neighbourhood to a vector of length 1, for one of several `tasks`.

    A task is a directed relation in the query tower. The candidate tower has only one. A task
    scales and shifts the layers, as in Perez et al. (2018), "FiLM", and weights the edges.
    """

    def __init__(self, dim: int, relations: int, tasks: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(2 * dim, _HIDDEN), nn.Linear(_HIDDEN, dim)
        nn.init.zeros_(self.outer.weight)
        self.edge_inputs = nn.Parameter(0.1 * torch.randn(relations, _HIDDEN))
        self.edge_codes = nn.Parameter(torch.randn(relations, _EDGE_CODE) / _EDGE_CODE**0.5)
        self._sizes = [_HIDDEN, _HIDDEN, dim, dim, dim, 2 * _EDGE_CODE]
        self.by_task = nn.Parameter(torch.zeros(tasks, sum(self._sizes)))

    def forward(self, vectors: Tensor, around: Neighbourhoods, tasks: Tensor | None) -> Tensor:
        """Return [n, dim] for the n entities of `around`. `vectors` is [all entities, dim]."""
        entities, owners, relations, neighbours = map(torch.from_numpy, around)
        starts, spread = torch.from_numpy(around.starts), vectors.shape[1] ** 0.5
        alike, total = map(torch.from_numpy, around.counts())
        chosen = self.by_task if tasks is None else functional.embedding(tasks, self.by_task)
        gate, shift, own_gate, context_gate, bias, preferences = (_GAIN * chosen).split(
            self._sizes, dim=1
        )

        def sum_over_edges(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
            return functional.embedding_bag(
                rows, table, starts, mode="sum", per_sample_weights=weights
            )

        # Two weighted sums of the neighbours' texts: one for the hidden layer, one for the output.
        preferences = functional.embedding(owners, preferences.expand(len(entities), -1))
        codes = functional.embedding(relations, self.edge_codes)
        weights = 1 + (preferences.unflatten(1, (2, -1)) * codes[:, None]).sum(dim=2)
        weights = weights * (spread * alike**-0.5 * total**-0.25)[:, None]
        context, direct = (sum_over_edges(vectors, neighbours, each) for each in weights.T)
        # Which relations an entity has says what kind of thing it is.
        kind = sum_over_edges(self.edge_inputs, relations, alike.log1p() / alike)

        own = spread * vectors[entities]
        hidden = (self.inner(torch.cat([own, context], dim=1)) + kind) * (1 + gate) + shift
        output = self.outer(functional.gelu(hidden)) + bias
        return functional.normalize(output + own * (1 + own_gate) + direct * (0.2 + context_gate))


class TextHead(nn.Module):
    """The towers for text vectors of width `dim`, and this many directed `relations`."""

    @float32_by_default()
    def __init__(self, dim: int, relations: int) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.query_tower = _Tower(dim, relations, tasks=relations)
            self.candidate_tower = _Tower(dim, relations, tasks=1)

    def queries(self, vectors: Tensor, anchors: Neighbourhoods, relations: Tensor) -> Tensor:
        """Return the vectors [n, dim] of the queries of n `anchors` and directed `relations`."""
        found: Tensor = self.query_tower(vectors, anchors, relations)
        return found

    def candidates(self, vectors: Tensor, entities: Neighbourhoods) -> Tensor:
        """Return the vectors [n, dim] that n `entities` have as answers."""
        found: Tensor = self.candidate_tower(vectors, entities, None)
        return found

    def save(self, path: Path) -> None:
        """Write the weights as a safetensors file."""
        write_weights(path, self)

    @classmethod
    def load(cls, path: Path, dim: int, relations: int) -> Self:
        """Read the file that `save` wrote."""
        head = cls(dim, relations)
        read_weights(path, head, "text head")
        return head
