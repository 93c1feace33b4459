"""Sample a few edges of each entity, for the text head to read the texts of its neighbours."""

from typing import NamedTuple, Self

import numpy as np

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.prediction.known_answers import expand_ranges
from embedlab.kge.rules.adjacency import Adjacency

_MAX_EDGES = 8
_DROPOUT = 0.1


class Neighbourhoods(NamedTuple):
    """Some entities, and at most `_MAX_EDGES` edges of each, in the order of the entities."""

    entities: Ids
    owners: Ids
    """The position in `entities` that each edge starts from, [edges]."""
    relations: Ids
    """Each edge's directed relation, [edges]."""
    neighbours: Ids
    """The entity that each edge leads to, [edges]."""

    @classmethod
    def of(
        cls, graph: Adjacency, entities: Ids, generator: np.random.Generator | None = None
    ) -> Self:
        """Take evenly spaced edges, so that each relation gets its share of them.

        In training, `generator` varies the choice, and drops some edges.
        """
        first, degrees = graph.first_edge[graph.first_group[entities]], graph.degrees(entities)
        counts = degrees.clip(max=_MAX_EDGES)
        steps, owners = expand_ranges(np.zeros_like(counts), counts)
        shifts = generator.random(len(entities))[owners] if generator else 0.5
        edges = first[owners] + ((steps + shifts) * degrees[owners] / counts[owners]).astype(int)
        if generator:
            kept = generator.random(len(edges)) >= _DROPOUT
            edges, owners = edges[kept], owners[kept]
        groups = graph.first_edge.searchsorted(edges, "right") - 1
        relations, neighbours = graph.relations[groups], graph.neighbours[edges]
        return cls(entities, owners, relations.astype(np.int64), neighbours.astype(np.int64))

    def without(self, hidden: Ids) -> "Neighbourhoods":
        """Remove the edges from each entity to its own one of `hidden` [entities]."""
        kept = self.neighbours != hidden[self.owners]
        return Neighbourhoods(
            self.entities, self.owners[kept], self.relations[kept], self.neighbours[kept]
        )

    @property
    def starts(self) -> Ids:
        """The position of each entity's first edge, [entities]."""
        return self.owners.searchsorted(np.arange(len(self.entities)))

    def counts(self) -> tuple[Floats, Floats]:
        """Return, for each edge, how many its entity has with the same relation, and in all."""
        starts_run = np.diff(self.owners, prepend=-1) | np.diff(self.relations, prepend=-1)
        runs = np.cumsum(starts_run != 0)
        alike, total = np.bincount(runs)[runs], np.bincount(self.owners)[self.owners]
        return alike.astype(np.float32), total.astype(np.float32)
