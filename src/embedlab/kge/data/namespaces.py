"""Separate entities that share a label but have different types, such as user 7 and item 7.

A namespace is a type with its own set of labels. A label that occurs in several namespaces becomes
one entity in each, and gets the namespace as a prefix: `user::7` and `item::7`.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names, text_array
from embedlab.io.profile import Profile
from embedlab.io.tables import column_key, mask
from embedlab.kge.data.labels import NAMESPACE_MARK, Namespaces
from embedlab.kge.data.readers.headers import named_parts
from embedlab.kge.data.readers.settings import Pair
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.triples import Mask, pack_pairs, sorted_distinct, unpack_pairs

Ids = NDArray[np.int32]


class EntityColumn(NamedTuple):
    """The head or the tail column of one block of triples. Each array has one id per triple."""

    path: Path
    """The file that the triples came from."""
    end: str
    """Which column this is: `head` or `tail`."""
    entities: Ids
    relations: Ids
    types: Ids | None
    """The type of each entity in this column, or None if the file gives no types."""


class Separated(NamedTuple):
    """The entity labels after `separate` has split those that several namespaces share."""

    cells: Names
    """Each entity's label as written in the files. Separated entities have equal labels here."""
    entities: Names
    """Each entity's unique label, which has a namespace prefix where it needs one."""
    namespaces: Namespaces


def type_members(types: Names, columns: Sequence[EntityColumn]) -> dict[str, Ids]:
    """Return the sorted entity ids of each of `types`."""
    if not len(types):
        return {}
    pairs = [
        sorted_distinct(pack_pairs(c.types, c.entities)) for c in columns if c.types is not None
    ]
    keys = sorted_distinct(np.concatenate(pairs))
    members = np.split(keys.astype(np.int32), keys.searchsorted(np.arange(1, len(types)) << 32))
    return {name: ids for name, ids in zip(types, members, strict=True) if name}


def separate(
    entities: Names,
    relations: Names,
    types: Names,
    members: Mapping[str, Ids],
    columns: Sequence[EntityColumn],
    settings: PrepareSettings,
    profile: Profile,
) -> Separated:
    """Give each label one entity id for every namespace that it occurs in.

    `members` holds the entity ids of each type. The entity ids in `columns` are updated in place.
    """
    if settings.separate_types is False or not members:
        return Separated(entities, entities, {})
    space_names = _namespace_of_types(settings.pairs or [])
    spaces = Names(sorted({space_names.get(name, name) for name in members}))
    space_of_type = spaces.ids(Names(text_array(space_names.get(name, name) for name in types)))
    in_spaces = [
        pack_pairs(members[name], space)
        for name, space in zip(types, space_of_type, strict=True)
        if name
    ]
    # From here on, a key is an (entity, namespace) pair. Keys are sorted by entity.
    keys = sorted_distinct(np.concatenate(in_spaces))
    key_entities, key_spaces = unpack_pairs(keys)
    shared = np.bincount(key_entities, minlength=len(entities)) > 1
    shared[shared.copy()] = _differ_by_type(entities.array.filter(shared), settings)
    if not shared.any() and not settings.pairs:
        return Separated(entities, entities, {})
    namespaces = _namespaces_by_relation(columns, relations, spaces, space_of_type)
    if not shared.any():
        return Separated(entities, entities, namespaces)

    sizes = np.bincount(key_spaces)
    old_ids, key_spaces = unpack_pairs(keys[shared[key_entities]])
    if settings.pairs and settings.separate_types is None:
        by_space = {name: old_ids[key_spaces == index] for index, name in enumerate(spaces)}
        _refuse_ambiguous_columns(entities, by_space, sizes, settings.pairs, columns[0].path)
    # A label's first namespace keeps its id, and the others get new ones.
    is_new = np.append(False, old_ids[1:] == old_ids[:-1])
    new_ids = np.where(is_new, len(entities) + is_new.cumsum() - 1, old_ids)
    first_key = np.zeros(len(entities), np.int32)
    first_key[old_ids[~is_new]] = np.flatnonzero(~is_new)
    for column in columns:
        rows = np.flatnonzero(shared[column.entities])
        if not len(rows):
            continue
        if column.types is None:
            row_spaces = np.full(len(rows), -1)
        else:
            row_spaces = space_of_type[column.types[rows]]
        if (row_spaces < 0).any():
            label = entities[int(column.entities[rows[row_spaces.argmin()]])]
            message = (
                f"the {column.end} {label!r} has no type here, and several elsewhere. Give it its "
                "type or, if it is one entity, set `separate_types: false`."
            )
            raise EmbedlabError(message, column.path)
        # A label has few namespaces, so stepping through them is faster than a binary search.
        key_indices = first_key[column.entities[rows]]
        while (mismatched := key_spaces[key_indices] != row_spaces).any():
            key_indices[mismatched] += 1
        column.entities[rows] = new_ids[key_indices]

    cells = pa.concat_arrays([entities.array, entities.array.take(old_ids[is_new])])
    qualified = compute.binary_join_element_wise(
        spaces.array.take(key_spaces), entities.array.take(old_ids), text_array([NAMESPACE_MARK])[0]
    )
    taken = qualified.filter(compute.is_in(qualified, entities.array))
    if len(taken):
        message = (
            f"{taken[0].as_py()!r} is a label, so it cannot also stand for a label of that type. "
            "Rename the type or, if labels are unique already, set `separate_types: false`."
        )
        raise EmbedlabError(message, columns[0].path)
    example = f"{qualified[0].as_py()} and {qualified[1].as_py()}"
    phrase = f"labels have several types, and became one entity for each, such as {example}"
    profile.add_change(int(shared.sum()), phrase)
    # Replace the label of each separated entity with its qualified label.
    indices = np.arange(len(cells))
    indices[new_ids] = len(cells) + np.arange(len(new_ids))
    labels = pa.concat_arrays([cells, qualified]).take(indices)
    return Separated(Names(cells), Names(labels), namespaces)


def _namespace_of_types(pairs: Sequence[Pair]) -> dict[str, str]:
    """Map each type in the `pairs` setting to its namespace.

    If one column has different types in different pairs, those types share a namespace, which is
    named after the first of them.
    """
    namespace: dict[str, str] = {}
    type_of_column: dict[str, str] = {}
    for pair in pairs:
        for column, declared in ((pair.head, pair.head_type), (pair.tail, pair.tail_type)):
            name = declared or column
            own = namespace.setdefault(name, name)
            first = namespace[type_of_column.setdefault(column_key(column), name)]
            namespace = {key: first if space == own else space for key, space in namespace.items()}
    return namespace


def _differ_by_type(labels: Any, settings: PrepareSettings) -> Mask:
    """Return a mask of the `labels` that mean a different entity under each of their types."""
    if settings.separate_types:
        return np.ones(len(labels), bool)
    if not settings.pairs:
        # In a file of triples, one named entity may have many types. Only numbers are ambiguous.
        return mask(compute.utf8_is_digit(labels))
    if settings.type_separator:  # A label with a type prefix is already unique.
        return ~mask(compute.match_substring(labels, settings.type_separator))
    return np.ones(len(labels), bool)


def _refuse_ambiguous_columns(
    entities: Names,
    shared: Mapping[str, NDArray[np.int64]],
    sizes: NDArray[np.int64],
    pairs: Sequence[Pair],
    path: Path,
) -> None:
    """Raise an error if two columns share labels and may hold the same kind of entity.

    Numeric ids can coincide by accident, but most names under `employee` and `manager` do not.
    Column names such as `source` and `target` also leave open what the columns hold.
    """
    declared = {name for pair in pairs for name in (pair.head_type, pair.tail_type)}
    size = dict(zip(shared, sizes.tolist(), strict=True))
    for first, second in combinations(shared, 2):
        common = entities.array.take(
            np.intersect1d(shared[first], shared[second], assume_unique=True)
        )
        if not len(common) or {first, second} <= declared:
            continue
        non_numeric = int((~mask(compute.utf8_is_digit(common))).sum())
        mostly_shared = 2 * non_numeric > min(size[first], size[second])
        if mostly_shared or _are_named_like_edge_ends(first, second):
            message = (
                f"{first} and {second} share labels, such as {common[0].as_py()!r}. If they hold "
                "the same things, give them one `head_type` and `tail_type`. If they do not, set "
                "`separate_types: true`."
            )
            raise EmbedlabError(message, path)


def _are_named_like_edge_ends(first: str, second: str) -> bool:
    """Return whether two columns are named like the ends of an edge: `from,to` or `gene1,gene2`."""
    keys = [column_key(first), column_key(second)]
    stems = {re.sub(r"(_?\d+|_[a-z])(?=_id$|$)", "", key) for key in keys}
    return len(stems) == 1 or {"head", "tail"} <= named_parts(keys).keys()


def _namespaces_by_relation(
    columns: Sequence[EntityColumn], relations: Names, spaces: Names, space_of_type: Ids
) -> Namespaces:
    """Return the namespaces that occur as the head and as the tail of each relation."""
    occurrences: set[tuple[int, int, str]] = set()
    for column in columns:
        if column.types is not None:
            in_space = space_of_type[column.types]
            keys = sorted_distinct(pack_pairs(column.relations, in_space)[in_space >= 0])
            for relation, space in zip(*unpack_pairs(keys), strict=True):
                occurrences.add((int(relation), int(space), column.end))
    namespaces: Namespaces = {}
    for relation, space, end in sorted(occurrences):
        by_end = namespaces.setdefault(relations[relation], {})
        by_end.setdefault(end, []).append(spaces[space])
    return dict(sorted(namespaces.items()))
