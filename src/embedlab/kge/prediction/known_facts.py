"""What a model may take for granted when it answers a query."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Triples
from embedlab.kge.rules.adjacency import Adjacency


@dataclass(frozen=True)
class KnownFacts:
    """The facts that answers may draw on: the training split in evaluation, and else all."""

    labels: Labels
    parts: Sequence[Triples]
    retracted: Sequence[Triples] = ()
    """The facts that were deleted before a warm start. They are never candidates.

    The embeddings still favour them, so as candidates they would take most of the probability.
    """

    @cached_property
    def adjacency(self) -> Adjacency:
        """Return the facts as rules need them. They are indexed on first use."""
        return Adjacency.of(self.parts, len(self.labels.entities), len(self.labels.relations))
