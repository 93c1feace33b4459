"""Read id map files, which pair integer ids with labels, as DGL-KE's `entities.tsv` does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names
from embedlab.io.tables import open_mapping, tidied
from embedlab.io.text import read_lines
from embedlab.kge.data.settings import PrepareSettings

_NAMES = {
    "entity": ("entities.tsv", "entities.dict", "entity2id.txt", "entity_ids.del"),
    "relation": ("relations.tsv", "relations.dict", "relation2id.txt", "relation_ids.del"),
}
"""These are the names that DGL-KE, OpenKE and LibKGE use."""


def find_id_maps(files: list[Path]) -> dict[str, Path]:
    """Return the id maps among a folder's files, under the keys `entity` and `relation`."""
    return {
        kind: path
        for kind, names in _NAMES.items()
        for path in files
        if path.name.lower().removesuffix(".gz") in names and len(files) > 1
    }


def count_lines(path: Path, encoding: str) -> int:
    """Return how many lines to skip to pass the row count that starts each of OpenKE's files."""
    for number, line in enumerate(read_lines(path, encoding), start=1):
        if text := line.strip(' \t\r\n,;"'):
            return number if text.isdecimal() else 0
    return 0


def is_id_map(path: Path, settings: PrepareSettings) -> bool:
    """Return whether a file numbers its labels, which a table of nodes need not do."""
    try:
        read_id_map(path, settings)
    except EmbedlabError:
        return False
    return True


def read_id_map(path: Path, settings: PrepareSettings) -> Names:
    """Return the labels in the order of their ids, from lines of `id<TAB>label` or the reverse."""
    headers = ("id index", "label name entity relation")
    skipped = count_lines(path, settings.encoding)
    table, *indices = open_mapping(path, settings.encoding, headers, settings.unquote, skipped)
    lines, *columns = table.whole_columns(*indices)
    left, right = (tidied(cells, unquote=False, trim=settings.trim) for cells in columns)
    ids = _numbers(len(left))
    readings = [
        (labels, Names(labels.take(order)))
        for keys, labels in ((left, right), (right, left))
        if ((order := Names(keys).ids(ids)) >= 0).all()
    ]
    if not readings or readings[0][1] != readings[-1][1]:
        problem = "both columns hold" if readings else "neither column holds"
        message = (
            f"{problem} the ids 0 to {len(ids) - 1}. An id map has each id once, and labels. "
            "If this is no id map, rename it."
        )
        raise EmbedlabError(message, path)
    written, labels = readings[0]
    # Labels are encoded in order of appearance, so the first repeat has a code below its row index.
    for row in np.flatnonzero(written.dictionary_encode().indices.to_numpy() < np.arange(len(ids))):
        raise EmbedlabError(f"{written[row].as_py()!r} has two ids.", path, int(lines[row]))
    return labels


def resolve(
    cells: Names, labels: Names, path: Path, locate: Callable[[Any], tuple[str, Path, int | None]]
) -> NDArray[np.int32]:
    """Return the id of each of the triples' `cells`, which are all ids or all labels of the map."""
    readings = [names.ids(cells) for names in (labels, _numbers(len(labels)))]
    best = min(readings, key=lambda reading: int((reading < 0).sum()))
    if (best < 0).any():
        cell, source, line = locate(cells.array.filter(best < 0))
        raise EmbedlabError(f"{cell!r} is not in {path.name}.", source, line)
    if all((reading >= 0).all() for reading in readings) and (readings[0] != readings[1]).any():
        message = "the triples could hold this map's ids or its labels, which are numbers too."
        raise EmbedlabError(f"{message} Put a letter before each label.", path)
    return best


def _numbers(count: int) -> Names:
    return Names(pa.array(np.arange(count)).cast(pa.large_string()))
