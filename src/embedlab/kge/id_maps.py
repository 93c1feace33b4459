"""DGL-KE's maps between integer ids and labels."""

from collections.abc import Collection, Mapping
from pathlib import Path

from embedlab.core.delimited import read_mapping
from embedlab.core.errors import EmbedlabError

_NAMES = {
    "entity": ("entities.tsv", "entities.dict"),
    "relation": ("relations.tsv", "relations.dict"),
}


def find_id_maps(files: list[Path]) -> dict[str, Path]:
    """The maps among a folder's files, under `entity` and `relation`."""
    return {
        kind: path
        for kind, names in _NAMES.items()
        for path in files
        if path.name.lower().removesuffix(".gz") in names and len(files) > 1
    }


def read_id_map(path: Path, encoding: str) -> list[str]:
    """The labels in the order of their ids, from `id<TAB>label` lines or the reverse."""
    rows = list(read_mapping(path, encoding, headers=("id index", "label name entity relation")))
    lines, left, right = ([row[column] for row in rows] for column in range(3))
    ids = [str(number) for number in range(len(rows))]
    readings = {
        tuple(map(dict(zip(keys, labels, strict=True)).__getitem__, ids))
        for keys, labels in ((left, right), (right, left))
        if set(keys) == set(ids)
    }
    if len(readings) != 1:
        problem = "both columns hold" if readings else "neither column holds"
        message = (
            f"{problem} the ids 0 to {len(rows) - 1}. An id map has each id once, and labels. "
            "If this is no id map, rename it."
        )
        raise EmbedlabError(message, path)
    labels = [str(label) for label in readings.pop()]
    if len(set(labels)) < len(labels):
        seen: set[object] = set()
        for line, label in zip(lines, right if set(left) == set(ids) else left, strict=True):
            if label in seen:
                raise EmbedlabError(f"{label!r} has two ids.", path, int(line))
            seen.add(label)
    return labels


def resolve(
    cells: Collection[str], labels: list[str], path: Path, seen: Mapping[str, tuple[Path, int]]
) -> list[int]:
    """The id of each of the triples' `cells`, which are all ids or all labels of the map."""
    by_label = {label: index for index, label in enumerate(labels)}
    by_id = {str(index): index for index in range(len(labels))}
    readings = [[ids.get(cell, -1) for cell in cells] for ids in (by_label, by_id)]
    best = min(readings, key=lambda reading: reading.count(-1))
    if -1 in best:
        cell = list(cells)[best.index(-1)]
        raise EmbedlabError(f"{cell!r} is not in {path.name}.", *seen[cell])
    if all(-1 not in reading for reading in readings) and readings[0] != readings[1]:
        message = "the triples could hold this map's ids or its labels, which are numbers too."
        raise EmbedlabError(f"{message} Put a letter before each label.", path)
    return best
