"""Compare each candidate with the query's entity, and with what is known to be like either."""

import numpy as np

from embedlab.jit.compiler import Floats, Ids, inline_kernel, kernel
from embedlab.kge.rules.adjacency import Adjacency, edges_of
from embedlab.kge.rules.work import in_threads

SIMILARITIES = ("similarity_to_query", "similarity_to_known_answers", "similarity_of_peers")
_MAX_PEERS = 8
"""A similarity to a set of entities is measured on at most this many of them."""


def similarities(
    vectors: Floats, graph: Adjacency, anchors: Ids, relations: Ids, answers: Ids
) -> dict[str, Floats]:
    """Return the three cosines of `SIMILARITIES` for each of `answers` [queries, n].

    They compare the answer with the query's entity, the answer with the nearest known answer, and
    the query's entity with the nearest of its peers, which are known to have this answer.
    """
    found = np.empty((*answers.shape, 3), np.float32)

    def compare(part: slice) -> None:
        _compare(vectors, graph, anchors[part], relations[part], answers[part], found[part])

    for _ in in_threads(compare, len(anchors), 256):
        pass
    return dict(zip(SIMILARITIES, np.moveaxis(found, 2, 0), strict=True))


@kernel
def _compare(
    vectors: Floats, graph: Adjacency, anchors: Ids, relations: Ids, answers: Ids, found: Floats
) -> None:
    for query in range(len(anchors)):
        anchor, relation = anchors[query], relations[query]
        for place in range(answers.shape[1]):
            answer = answers[query, place]
            found[query, place, 0] = _cosine(vectors, anchor, answer)
            found[query, place, 1] = _nearest(vectors, graph, anchor, relation, answer)
            found[query, place, 2] = _nearest(vectors, graph, answer, relation ^ 1, anchor)


@inline_kernel
def _nearest(vectors: Floats, graph: Adjacency, owner: int, relation: int, entity: int) -> float:
    """Return the highest cosine of `entity` with another member of a group, or -1."""
    first, stop = edges_of(graph, owner, relation)
    highest = -1.0
    for edge in range(first, stop, 1 + (stop - first - 1) // _MAX_PEERS if stop > first else 1):
        if graph.neighbours[edge] != entity:
            highest = max(highest, _cosine(vectors, entity, graph.neighbours[edge]))
    return highest


@inline_kernel
def _cosine(vectors: Floats, first: int, second: int) -> float:
    product = first_norm = second_norm = np.float32(0)
    for column in range(vectors.shape[1]):
        product += vectors[first, column] * vectors[second, column]
        first_norm += vectors[first, column] * vectors[first, column]
        second_norm += vectors[second, column] * vectors[second, column]
    return float(product / max(np.sqrt(first_norm * second_norm), 1e-30))
