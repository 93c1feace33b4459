"""Split a graph by a hash of its content, and check splits for leakage.

Unlike a shuffle, a hash does not depend on the order of the triples, so the splits stay stable as
data is added.
"""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embedlab.io.splits import held_out
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.settings import HELD_OUT_SHARE, PrepareSettings
from embedlab.kge.data.triples import Keys, Mask, Triples, has_unseen_id, is_among, pack_pairs
from embedlab.numeric.memmap import row_blocks

log = logging.getLogger(__name__)

MAX_HELD_OUT = 5000
"""In a large graph, a default share is lowered so that its split has about this many triples."""

Hashes = NDArray[np.uint64]


class Shares(NamedTuple):
    """The fractions of the facts that go to the validation and to the test split."""

    valid: float
    test: float

    @classmethod
    def of(cls, settings: PrepareSettings, count: int) -> "Shares":
        """Return the shares that `settings` give, or else the default for `count` triples."""
        default = min(HELD_OUT_SHARE, MAX_HELD_OUT / max(count, 1))
        valid, test = settings.valid_share, settings.test_share
        return cls(default if valid is None else valid, default if test is None else test)


def eligible_triples(triples: Triples, relations: list[int] | None) -> Mask:
    """Return a mask [n] of the triples that may be held out: all, or only those of `relations`."""
    if relations is None:
        return np.ones(len(triples), dtype=bool)
    eligible = np.isin(triples[:, 1], relations)
    # Keep a triple in train if another relation links its two entities, in either direction.
    chosen, others = triples[eligible], triples[~eligible]
    eligible[eligible.copy()] = ~is_among(chosen, others, others[:, ::-1], any_relation=True)
    return eligible


def split_by_hash(triples: Triples, entity_hashes: Hashes, shares: Shares) -> tuple[Mask, Mask]:
    """Return a validation and a test mask [n], from the hashes [entities] of the labels.

    All triples between the same two entities go to the same split, so the reverse of a held-out
    fact is never trained on.
    """
    valid, test = np.empty((2, len(triples)), dtype=bool)
    for start, block in row_blocks(triples):
        heads, tails = entity_hashes.take(block[:, 0]), entity_hashes.take(block[:, 2])
        pair_hashes = splitmix64(splitmix64(np.minimum(heads, tails)) + np.maximum(heads, tails))
        rows = slice(start, start + len(block))
        valid[rows], _ = held_out(pair_hashes, shares.valid)
        _, test[rows] = held_out(pair_hashes, shares.test)
    return valid, test


def choose_held_out(
    triples: Triples, eligible: Mask, entity_hashes: Hashes, shares: Shares
) -> tuple[Mask, Mask]:
    """Choose the validation and the test triples among the `eligible`, as a mask [n] for each.

    A triple stays in train if one of its entities, or its relation, would otherwise never be
    trained.
    """
    valid, test = split_by_hash(triples, entity_hashes, shares)

    # Return to train every pair of entities that has a triple with an id that train would lack.
    held = eligible & (valid | test)
    held_rows = np.flatnonzero(held)
    train_blocks = (
        block.compress(~held[start : start + len(block)], axis=0)
        for start, block in row_blocks(triples)
    )
    pairs = _unordered_pair_keys(triples[held_rows])
    untrained = has_unseen_id(train_blocks, triples[held_rows])
    held[held_rows] = ~np.isin(pairs, pairs[untrained])
    return valid & held, test & held


def leakage(graph: Graph) -> dict[str, int]:
    """Count the leaks from train into the validation and test splits, as metrics.

    `repeated` counts the triples that were removed because an earlier split has them. `reversed`
    counts those whose two entities are linked in the opposite direction in train. These cause a
    warning but are kept, because the public benchmarks keep them.
    """
    counts: dict[str, int] = {}
    for name in ("valid", "test"):
        triples = graph.split(name)
        reverse_count = int(is_among(triples[:, ::-1], graph.train, any_relation=True).sum())
        if reverse_count:
            log.warning(
                f"leakage: for {reverse_count:,} of {len(triples):,} {name} triples, train links "
                "the same two entities the other way round. Where that is the same fact, list its "
                "relation under `symmetric`."
            )
        counts |= {f"{name}/repeated": graph.repeated[name], f"{name}/reversed": reverse_count}
    return counts


def _unordered_pair_keys(triples: Triples) -> Keys:
    """Return one key for each triple's unordered pair of entities."""
    heads, tails = triples[:, 0], triples[:, 2]
    return pack_pairs(np.minimum(heads, tails), np.maximum(heads, tails))


def splitmix64(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash each integer with the finaliser of SplitMix64.

    This function is part of the data format: changing it would change every split. See Steele, Lea
    and Flood (2014), "Fast Splittable Pseudorandom Number Generators".
    """
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
