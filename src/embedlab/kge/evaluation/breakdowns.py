"""Break ranking metrics down by relation, and by the degree of the true answer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from embedlab.jit.compiler import Ids
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Triples, count_entities, group_positions
from embedlab.kge.evaluation.ranking import Ranks

_LEAST_DEGREES = (0, 1, 4, 16, 64, 256)


def by_relation(ranks: Ranks, labels: Labels) -> Iterator[dict[str, Any]]:
    """Yield a row of metrics for each relation and direction, starting with all relations."""
    groups: list[tuple[str | None, Ids]] = [(None, np.arange(len(ranks.ranks)))]
    for group in group_positions(ranks.relations):
        groups.append((labels.relations[ranks.relations[group[0]]], group))
    for name, group in groups:
        asks_head = ranks.queries.relations[group] % 2 == 1
        by_direction = {"both": group, "head": group[asks_head], "tail": group[~asks_head]}
        for direction, chosen in by_direction.items():
            if len(chosen):
                row = {"relation": name, "direction": direction, "queries": len(chosen)}
                yield row | ranks.metrics(chosen)


def by_degree(
    ranks: Ranks, popularity: Ranks, train: Sequence[Triples], entities: int
) -> Iterator[dict[str, Any]]:
    """Yield a row of metrics for each range of the number of training facts that an answer has."""
    degrees = count_entities(train, entities)
    ranges = np.digitize(degrees[ranks.answers], _LEAST_DEGREES) - 1
    names = ["0", *(f"{n} to {4 * n - 1}" for n in _LEAST_DEGREES[1:-1]), "256 or more"]
    for group in group_positions(ranges):
        row = {"degree": names[ranges[group[0]]], "queries": len(group)}
        yield row | ranks.metrics(group) | {"popularity_mrr": popularity.metrics(group)["mrr"]}
