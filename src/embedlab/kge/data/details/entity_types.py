"""Collect the types of a graph's entities from the triples, label prefixes and a types file."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.errors import EmbedlabError, located
from embedlab.io.label_arrays import Names, text_array
from embedlab.io.tables import mask, open_mapping, tidied
from embedlab.kge.data.details.label_columns import loose_ids
from embedlab.kge.data.labels import NAMESPACE_MARK
from embedlab.kge.data.readers.settings import ReaderSettings
from embedlab.kge.data.triples import group_positions

log = logging.getLogger(__name__)

_TypeMembers = list[tuple[str, NDArray[np.int32]]]
"""A list of (type name, entity ids). The same type may occur more than once."""


def entity_types(
    typed: _TypeMembers, entities: Names, settings: ReaderSettings
) -> dict[str, NDArray[np.int32]]:
    """Return the sorted entity ids of each type.

    `typed` holds the types that came with the triples. The `type_separator` and `types` settings
    add to those.
    """
    separator = settings.type_separator
    if separator:
        prefixed = np.flatnonzero(mask(compute.match_substring(entities.array, separator)))
        if not len(prefixed):
            raise EmbedlabError(f"no entity's label contains the `type_separator` {separator!r}.")
        parts = compute.split_pattern(entities.array.take(prefixed), separator, max_splits=1)
        typed += group_by_type(compute.list_element(parts, 0), prefixed.astype(np.int32))
    if settings.types:
        typed += _read_types(settings.types, entities, settings)
    return merged_types(typed)


def merged_types(typed: _TypeMembers) -> dict[str, NDArray[np.int32]]:
    """Return the sorted entity ids of each type, in the order of the types' names."""
    types: dict[str, list[NDArray[np.int32]]] = {}
    for name, ids in typed:
        types.setdefault(name, []).append(ids)
    return {name: np.unique(np.concatenate(types[name])) for name in sorted(types) if name}


def group_by_type(names: Any, entities: NDArray[np.int32]) -> _TypeMembers:
    """Group `entities` by type, where the Arrow array `names` holds the type of each."""
    if not len(names):
        return []
    encoded = names.dictionary_encode()
    groups = [entities[rows] for rows in group_positions(encoded.indices.to_numpy())]
    return list(zip(encoded.dictionary.to_pylist(), groups, strict=True))


def _read_types(path: Path, entities: Names, settings: ReaderSettings) -> _TypeMembers:
    """Read a file with an entity and its type on each row, and warn of unknown entities."""
    headers = ("entity label id node name", "type kind class category entity_type")
    table, *columns = open_mapping(path, settings.encoding, headers)
    lines, labels, names = table.whole_columns(*columns)
    # Look for each label as it is written, and then without surrounding spaces and quotes.
    ids = loose_ids(entities, labels)
    unknown = np.flatnonzero(ids < 0)
    if len(unknown):
        ids[unknown] = entities.ids(Names(tidied(labels.take(unknown))))
    # Then try its type as a namespace: the row `7,item` means `item::7` if there is also a user 7.
    unknown = np.flatnonzero(ids < 0)
    if len(unknown):
        qualified = compute.binary_join_element_wise(
            tidied(names.take(unknown)),
            tidied(labels.take(unknown)),
            text_array([NAMESPACE_MARK])[0],
        )
        ids[unknown] = entities.ids(Names(qualified))
    if (ids < 0).all():
        raise EmbedlabError("the first column names no entity of the graph.", path)
    unknown = np.flatnonzero(ids < 0)
    if len(unknown):
        label, line = labels[unknown[0]].as_py(), int(lines[unknown[0]])
        message = f"{label!r} is not in the graph. {len(unknown):,} such rows are skipped."
        log.warning(located(message, path, line))
    return group_by_type(tidied(names.filter(ids >= 0)), ids[ids >= 0])
