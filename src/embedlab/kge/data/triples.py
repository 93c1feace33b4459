"""Set operations on arrays of triples: membership, deduplication and renumbering.

A graph's triples may be memory-mapped and larger than memory. Lookups therefore scan them in blocks
and index only the few triples that are being looked for.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.numeric.memmap import row_blocks

Triples = NDArray[np.int32]
"""An array [n, 3] in which each row holds the ids of a head, a relation and a tail."""
Mask = NDArray[np.bool_]
Keys = NDArray[np.int64]
"""An array of integers, each of which packs two ids. See `pack_pairs`."""


def pack_pairs(first: NDArray[Any], second: NDArray[Any]) -> Keys:
    """Pack each pair of ids into one int64 key, with `first` in the high 32 bits.

    The keys sort in the same order as the pairs.
    """
    keys: Keys = (first.astype(np.int64) << 32) + second
    return keys


def unpack_pairs(keys: Keys) -> tuple[Keys, Keys]:
    """Return the first and the second id of each key that `pack_pairs` made."""
    return keys >> 32, keys & (2**32 - 1)


def head_tail_keys(triples: Triples) -> Keys:
    """Return one key for the (head, tail) pair of each triple, ignoring the relation."""
    return pack_pairs(triples[:, 0], triples[:, 2])


def group_positions(ids: NDArray[Any]) -> list[NDArray[np.int64]]:
    """Group the positions in `ids` by their id, and return the groups in ascending order of id."""
    order = np.argsort(ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)


def blocks_of(parts: Iterable[Triples]) -> Iterator[Triples]:
    """Yield the rows of several arrays of triples in blocks that fit in a core's cache."""
    return (block for part in parts for _, block in row_blocks(part))


def count_entities(
    parts: Iterable[Triples], entities: int, columns: Sequence[int] = (0, 2)
) -> NDArray[np.int64]:
    """Return how often each entity occurs in these `columns`. By default, that is its degree."""
    counts = np.zeros(entities, np.int64)
    for block in blocks_of(parts):
        np.add.at(counts, block[:, columns].ravel(), 1)
    return counts


class KeySet:
    """A sorted set of integers with fast vectorised lookup, for when most lookups miss.

    A Bloom filter with one hash function rejects most absent keys before the binary search.
    """

    def __init__(self, keys: Keys) -> None:
        self.keys = sorted_distinct(keys.copy())
        bits = min(len(self.keys).bit_length() + 5, 26)
        self._shift = np.uint64(64 - bits)
        self._bloom_filter = np.zeros(2**bits, bool)
        self._bloom_filter[self._slots(self.keys)] = True

    def find(self, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the positions in `keys` of those in the set, and their indices in `self.keys`."""
        rows = np.flatnonzero(self._bloom_filter[self._slots(keys)])
        indices = self.keys.searchsorted(keys[rows]).clip(max=len(self.keys) - 1)
        found = self.keys[indices] == keys[rows]
        return rows[found], indices[found]

    def _slots(self, keys: Keys) -> NDArray[np.int64]:
        """Return each key's slot in the Bloom filter, by Fibonacci hashing."""
        mixed: NDArray[np.uint64] = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        slots: Keys = (mixed >> self._shift).view(np.int64)
        return slots


def sorted_distinct(keys: Keys) -> Keys:
    """Return the distinct `keys` in ascending order. This sorts `keys` in place.

    The result equals that of `np.unique`, which uses hashing and takes many times as long.
    """
    keys.sort()
    first: Mask = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    return keys[first]


def is_among(triples: Triples, *others: Triples, any_relation: bool = False) -> Mask:
    """Return a mask [n] of the `triples` that occur in any of `others`.

    With `any_relation`, only the head and the tail must match. Memory use depends on the size of
    `triples` alone, so `others` may be very large.
    """
    if not len(triples) or not any(map(len, others)):
        return np.zeros(len(triples), bool)
    # Three ids do not fit one key, so we look up the (head, tail) pair first. The second key packs
    # that pair's index with the relation.
    wanted_pairs = KeySet(head_tail_keys(triples))

    def triple_keys(pair_indices: NDArray[np.intp], rows: Triples) -> Keys:
        relations = np.zeros(len(rows), np.int32) if any_relation else rows[:, 1]
        return pack_pairs(pair_indices, relations)

    keys = triple_keys(wanted_pairs.keys.searchsorted(head_tail_keys(triples)), triples)
    wanted_triples = KeySet(keys)
    is_present = np.zeros(len(wanted_triples.keys), bool)
    for block in blocks_of(others):
        rows, pair_indices = wanted_pairs.find(head_tail_keys(block))
        _, matches = wanted_triples.find(triple_keys(pair_indices, block[rows]))
        is_present[matches] = True
    found: Mask = is_present[wanted_triples.keys.searchsorted(keys)]
    return found


def has_unseen_id(train: Iterable[Triples], triples: Triples) -> Mask:
    """Return a mask [n] of the `triples` that have an entity or a relation not found in `train`."""
    if not len(triples):
        return np.zeros(0, bool)
    # Ids larger than any in `triples` do not matter, so they all share one extra last element.
    entities = np.zeros(triples[:, ::2].max(initial=0) + 2, bool)
    relations = np.zeros(triples[:, 1].max(initial=0) + 2, bool)
    for block in blocks_of(train):
        for seen, ids in zip((entities, relations, entities), block.T, strict=True):
            seen[np.minimum(ids, len(seen) - 1)] = True
    unseen: Mask = ~(entities[triples[:, 0]] & relations[triples[:, 1]] & entities[triples[:, 2]])
    return unseen


def distinct(triples: Triples) -> Triples:
    """Return the distinct triples, sorted by head, then relation, then tail."""
    head_bits, relation_bits, tail_bits = (
        int(column.max(initial=0)).bit_length() for column in triples.T
    )
    if head_bits + relation_bits + tail_bits > 63:
        return triples[distinct_rows(triples)]
    # Each triple fits in one int64, and sorting those is twenty times as fast as sorting rows.
    keys = np.empty(len(triples), np.int64)
    for start, block in row_blocks(triples):
        head, relation, tail = block.T.astype(np.int64)
        keys[start : start + len(block)] = (head << relation_bits | relation) << tail_bits | tail
    keys = sorted_distinct(keys)
    found = np.empty((len(keys), 3), np.int32)
    for start, block in row_blocks(keys):
        head, relation, tail = found[start : start + len(block)].T
        head[:] = block >> (relation_bits + tail_bits)
        relation[:] = (block >> tail_bits) & (2**relation_bits - 1)
        tail[:] = block & (2**tail_bits - 1)
    return found


def in_one_direction(triples: Triples, is_symmetric: Mask) -> Triples:
    """Return a copy of `triples` in which a symmetric fact and its reverse are equal.

    `is_symmetric` [relations] marks the symmetric relations.
    """
    is_reversed = is_symmetric[triples[:, 1]] & (triples[:, 0] > triples[:, 2])
    return np.where(is_reversed[:, None], triples[:, ::-1], triples)


def distinct_rows(
    triples: Triples, weights: NDArray[np.float32] | None = None, dates: NDArray[Any] | None = None
) -> NDArray[np.intp]:
    """Return the row index of each distinct triple, in the triples' sorted order.

    Among duplicates, the row with the first date is chosen, and then that with the largest weight.
    """
    # `np.lexsort` sorts by its last key first.
    sort_keys: list[NDArray[Any]] = [triples[:, 2], pack_pairs(triples[:, 0], triples[:, 1])]
    if dates is not None:
        sort_keys.insert(0, dates)
    if weights is not None:
        sort_keys.insert(0, -weights)
    order = np.lexsort(sort_keys)
    first = np.ones(len(order), dtype=bool)
    first[1:] = np.diff(triples[order], axis=0).any(axis=1)
    return order[first]


def reverse_triples(parts: Iterable[Triples], relations: Sequence[int]) -> Triples:
    """Return the triples in `parts` that have one of `relations`, with head and tail swapped."""
    found = [np.empty((0, 3), np.int32)]
    if len(relations):
        for block in blocks_of(parts):
            found.append(block[np.isin(block[:, 1], relations), ::-1])
    return np.concatenate(found)


def renumber(
    triples: Triples, entities: NDArray[np.int32], relations: NDArray[np.int32]
) -> Triples:
    """Return `triples` with new ids. `entities` and `relations` map each old id to its new one."""
    head, relation, tail = triples.T
    return np.stack([entities.take(head), relations.take(relation), entities.take(tail)], axis=1)
