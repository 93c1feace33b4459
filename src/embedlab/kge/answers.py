"""Looking up the known answers to queries."""

import numpy as np

from embedlab.core.jit import Ids
from embedlab.kge.graph import Triples
from embedlab.kge.model import Side


def ends(triples: Triples, side: Side) -> tuple[Ids, Ids, Ids]:
    """The given entity, the relation and the answer of the query for `side` of each triple."""
    head, relation, tail = np.ascontiguousarray(triples.T, dtype=np.int64)
    return (head, relation, tail) if side is Side.TAIL else (tail, relation, head)


class KnownAnswers:
    """An index of distinct triples by (given entity, relation)."""

    def __init__(self, anchors: Ids, relations: Ids, answers: Ids) -> None:
        keys = anchors << 32 | relations
        order = np.argsort(keys, kind="stable")
        self._keys, self.answers = keys[order], answers[order].astype(np.int32)

    def spans(self, anchors: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Where each query's answers start and stop in `self.answers`."""
        keys = anchors << 32 | relations
        return self._keys.searchsorted(keys, "left"), self._keys.searchsorted(keys, "right")

    def pairs(self, anchors: Ids, relations: Ids) -> tuple[Ids, Ids]:
        """Every (position of a query, one of its answers), as two arrays."""
        starts, stops = self.spans(anchors, relations)
        counts = stops - starts
        queries = np.repeat(np.arange(len(anchors)), counts)
        places = np.arange(len(queries)) + (stops - counts.cumsum())[queries]
        return queries, self.answers[places].astype(np.int64)
