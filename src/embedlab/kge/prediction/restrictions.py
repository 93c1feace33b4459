"""Decide which answers may be given: those that are new, plausible, and what the user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from embedlab.jit.compiler import Ids
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Mask, Triples, group_positions, is_among
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.schema import Schema
from embedlab.kge.prediction.shortlists import EMPTY, EntityQueries


@dataclass(frozen=True)
class Restrictions:
    """A graph's facts and schema, and the user's choices, resolved to ids."""

    labels: Labels
    facts: Sequence[Triples]
    ruled_out: Sequence[Triples]
    """The triples that are never answers, since they are known to be false or were deleted."""
    schema: Schema
    symmetric: Mask
    """A mask [relations] of those for which the reverse of a fact also counts as known."""
    entities: Ids | None = None
    """The sorted ids of the candidate entities, or None for all."""
    relations: Ids | None = None
    """The sorted ids of the candidate relations, or None for all."""
    include_known: bool = False
    unrestricted: bool = False

    @property
    def by_type(self) -> bool:
        """Whether an entity must have a type that the relation takes."""
        return bool(self.labels.types) and self.entities is None and not self.unrestricted

    def is_known(self, triples: Triples) -> Mask:
        """Return a mask [n] of the `triples` that are facts, or reverses of symmetric facts."""
        known = is_among(triples, *self.facts)
        is_symmetric = self.symmetric[triples[:, 1]]
        known[is_symmetric] |= is_among(triples[is_symmetric, ::-1], *self.facts)
        return known

    def allows_loops(self, relation: int) -> bool:
        """Return whether an answer of this relation may link an entity to itself."""
        return self.unrestricted or self.schema[relation].has_self_loops

    def type_mask(self, entities: Ids, relation: int, side: Side) -> Mask:
        """Return a mask of the `entities` that have a type that `relation` takes on `side`."""
        types, signatures = self.schema.types, self.schema[relation].signatures
        sides = list(Side) if self.symmetric[relation] else [side]
        seen = np.concatenate([signatures[seen_side] for seen_side in sides])
        return types.accepted_signatures(seen)[types.of_entity[entities]]

    def check(self, queries: EntityQueries, answers: Ids) -> tuple[Mask, Mask]:
        """Return masks of the `answers` [queries, n] that may be given, and of the known ones."""
        allowed, known = answers != EMPTY, np.zeros(answers.shape, bool)
        known[allowed] = self.is_known(queries.triples(answers)[allowed])
        allowed &= (self.include_known | ~known) & ~queries.are_among(answers, self.ruled_out)
        if self.entities is not None:
            allowed &= np.isin(answers, self.entities)
        for group in group_positions(queries.relations) if queries.size else []:
            relation, asks_head = divmod(int(queries.relations[group[0]]), 2)
            if self.by_type:
                side = Side.HEAD if asks_head else Side.TAIL
                allowed[group] &= self.type_mask(answers[group], relation, side)
            if not self.allows_loops(relation):
                allowed[group] &= answers[group] != queries.anchors[group, None]
        return allowed, known
