"""Compiled versions of the simplest models' `query`, with their gradients, a row at a time."""

from enum import IntEnum

from embedlab.jit.compiler import Floats, inline_kernel
from embedlab.kge.engines.kernels.complex_numbers import multiply
from embedlab.kge.engines.kernels.maths import F


class QueryId(IntEnum):
    """How a kernel makes a query from an entity e and a relation r."""

    GIVEN = 0
    """The query is e itself, because the model's own code has made it already."""
    PRODUCT = 1
    """e·r, as in DistMult."""
    COMPLEX_PRODUCT = 2
    """e·r for a tail and e·conj(r) for a head, as in ComplEx."""
    SUM = 3
    """e + r for a tail and e − r for a head, as in TransE."""


@inline_kernel
def build(query_id: int, sign: float, entity: Floats, relation: Floats, query: Floats) -> None:
    """Fill `query` [dim]. `sign` is 1 if it asks for a tail, and -1 for a head."""
    if query_id == QueryId.COMPLEX_PRODUCT:
        multiply(entity, relation, sign, 1.0, query)
    elif query_id == QueryId.PRODUCT:
        for d in range(len(query)):
            query[d] = entity[d] * relation[d]
    else:
        for d in range(len(query)):
            query[d] = entity[d] + F(sign) * relation[d]


@inline_kernel
def backpropagate(
    query_id: int,
    sign: float,
    entity: Floats,
    relation: Floats,
    query_grad: Floats,
    entity_grad: Floats,
    relation_grad: Floats,
) -> None:
    """Fill `entity_grad` and `relation_grad`, given the gradient for the result of `build`."""
    if query_id == QueryId.COMPLEX_PRODUCT:
        multiply(query_grad, relation, -sign, 1.0, entity_grad)
        multiply(query_grad, entity, -1.0, sign, relation_grad)
    elif query_id == QueryId.PRODUCT:
        for d in range(len(query_grad)):
            entity_grad[d], relation_grad[d] = (
                query_grad[d] * relation[d],
                query_grad[d] * entity[d],
            )
    else:
        for d in range(len(query_grad)):
            entity_grad[d], relation_grad[d] = query_grad[d], F(sign) * query_grad[d]
