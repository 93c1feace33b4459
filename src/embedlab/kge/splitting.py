"""Splitting a graph by content hash, and checking a given split for leaks."""

import logging

import numpy as np
from numpy.typing import NDArray

from embedlab.core.splits import content_hashes, held_out
from embedlab.kge.graph import Graph, Labels, Triples, distinct_rows

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 5000

Mask = NDArray[np.bool_]


def draw_splits(
    triples: Triples, labels: Labels, relations: list[str] | None, seed: int
) -> tuple[Mask, Mask]:
    """Masks of the validation and test triples.

    All the triples between two entities go to one split, so no fact's reverse is trained on.
    """
    pairs = _pairs(triples)
    eligible = np.ones(len(triples), dtype=bool)
    if relations is not None:
        chosen = np.isin(triples[:, 1], [labels.relation(name) for name in relations])
        eligible = ~np.isin(pairs, pairs[~chosen])
    ends = content_hashes(labels.entities, seed)[triples[:, ::2]]
    hashes = _mix(_mix(ends.min(axis=1)) + ends.max(axis=1))
    valid, test = held_out(hashes, min(HELD_OUT_SHARE, MAX_HELD_OUT / max(eligible.sum(), 1)))
    held = eligible & (valid | test)
    held &= ~np.isin(pairs, pairs[held & unseen_in(triples[~held], triples, labels)])
    return valid & held, test & held


def unseen_in(train: Triples, triples: Triples, labels: Labels) -> Mask:
    """Which of `triples` have an entity or a relation that `train` lacks."""
    entities = np.bincount(train[:, ::2].ravel(), minlength=len(labels.entities)) > 0
    relations = np.bincount(train[:, 1], minlength=len(labels.relations)) > 0
    unseen: Mask = ~(entities[triples[:, 0]] & relations[triples[:, 1]] & entities[triples[:, 2]])
    return unseen


def leakage(graph: Graph) -> dict[str, int]:
    """How many held-out triples an earlier split gives away, with a warning for each kind."""
    counts: dict[str, int] = {}
    earlier = graph.train
    for name, sources in (("valid", "train"), ("test", "train or valid")):
        triples = graph.split(name)
        union = np.concatenate([earlier, triples])
        union = union[distinct_rows(union)]
        repeated = len(earlier) + len(triples) - len(union)
        reversed_ = int(np.isin(_links(triples[:, ::-1]), _links(graph.train)).sum())
        if repeated:
            log.warning(f"leakage: {repeated:,} {name} triples are also in {sources}.")
        if reversed_:
            log.warning(
                f"leakage: for {reversed_:,} of {len(triples):,} {name} triples, train links the "
                "same two entities the other way round."
            )
        counts |= {f"{name}/repeated": repeated, f"{name}/reversed": reversed_}
        earlier = union
    return counts


def _links(ends: NDArray[np.int32]) -> NDArray[np.int64]:
    """One number for each row's first and last entity."""
    return ends[:, 0].astype(np.int64) << 32 | ends[:, -1]


def _pairs(triples: Triples) -> NDArray[np.int64]:
    return _links(np.sort(triples[:, ::2], axis=1))


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser. It is part of the format: changing it would move every split."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
