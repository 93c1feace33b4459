"""From a user's files to a `Graph`."""

import logging
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.core.blocks import row_blocks
from embedlab.core.columns import mask, whole_columns
from embedlab.core.delimited import open_mapping
from embedlab.core.errors import EmbedlabError, located
from embedlab.core.manifest import kind_of
from embedlab.core.names import Names
from embedlab.core.splits import data_files, given_splits
from embedlab.kge import id_maps
from embedlab.kge.doubts import warn_of_doubts
from embedlab.kge.graph import SPLITS, Graph
from embedlab.kge.labels import Labels
from embedlab.kge.settings import PrepareSettings
from embedlab.kge.splitting import draw_splits
from embedlab.kge.triple_files import Read, Reading, read_splits
from embedlab.kge.triples import distinct, distinct_rows, renumbered

log = logging.getLogger(__name__)


def read_graph(source: str | os.PathLike[str], settings: PrepareSettings | None = None) -> Graph:
    """A graph from a prepared folder, a file of triples or a table, or a folder of such files."""
    source, settings = Path(source), settings or PrepareSettings()
    if kind_of(source) not in (None, "sample"):
        graph = Graph.load(source)
        for key, field in PrepareSettings.model_fields.items():
            if key != "encoding" and getattr(settings, key) != field.default:
                message = f"this graph is already prepared. Give `{key}` to `kge prepare` instead."
                raise EmbedlabError(message, source)
        return graph

    splits, maps = _sort_files(source, settings)
    reading = read_splits({name: splits.get(name, []) for name in SPLITS}, settings)
    if not len(reading.splits["train"].triples):
        raise EmbedlabError("found no triples to train on.", source)
    warn_of_doubts(reading, settings)
    number = partial(_number, reading=reading, encoding=settings.encoding)
    entities, entity_ids = number(reading.entities, maps.get("entity"), ["head", "tail"])
    relations, relation_ids = number(reading.relations, maps.get("relation"), ["relation"])
    types = [(name, entity_ids[cells]) for name, cells in reading.types.items()]
    labels = Labels(entities, relations, _add_types(types, entities, settings))
    train, valid, test = (
        _renumbered(reading.splits.pop(name), entity_ids, relation_ids) for name in SPLITS
    )
    if len(splits) == 1:
        train, valid, test = _split(train, labels, settings)
    triples = train.triples, valid.triples, test.triples
    return Graph(labels, *triples, train.weights, numbered=len(maps) == 2, drawn=len(splits) == 1)


def _sort_files(
    source: Path, settings: PrepareSettings
) -> tuple[dict[str, list[Path]], dict[str, Path]]:
    """The files of each split, all under `train` if there are no splits, and the id maps."""
    files = data_files(source)
    named = {"entity": settings.entity_ids, "relation": settings.relation_ids}
    maps = id_maps.find_id_maps(files) | {kind: path for kind, path in named.items() if path}
    side_files = {path.resolve() for path in [*maps.values(), *settings.files().values()]}
    files = [path for path in files if path.resolve() not in side_files]
    if not (splits := given_splits(files)):
        if len(files) > 1:
            log.info(f"Pooling {_names(files)}, and drawing splits from them all.")
        return {"train": files}, maps
    for split, paths in splits.items():
        # `test_negatives.txt` holds no facts, and `train_sample.txt` no new ones.
        if len({re.sub(r"\d+", "", path.name) for path in paths}) > 1:
            message = (
                f"the {split} split could be {_names(paths)}. Move out those that are no part of "
                "it. The parts of a split have names that differ only in a number."
            )
            raise EmbedlabError(message, source)
    if settings.holdout_relations is not None:
        raise EmbedlabError("the splits are given, so `holdout_relations` cannot apply.", source)
    for path in files:
        if not any(path in paths for paths in splits.values()):
            log.warning(located("skipped: its name does not say train, valid or test.", path))
    return splits, maps


def _names(files: list[Path]) -> str:
    return ", ".join(path.name for path in files[:5]) + ("…" if len(files) > 5 else "")


def _number(
    cells: Names, id_map: Path | None, parts: Sequence[str], *, reading: Reading, encoding: str
) -> tuple[Names, NDArray[np.int32]]:
    """The labels, sorted or in the id map's order, and the place of each cell among them."""
    if id_map is None:
        order, places = compute.sort_indices(cells.array), np.empty(len(cells), np.int32)
        places[order.to_numpy()] = np.arange(len(cells))
        return Names(cells.array.take(order)), places
    labels = id_maps.read_id_map(id_map, encoding)
    return labels, id_maps.resolve(cells, labels, id_map, partial(reading.locate, parts=parts))


def _renumbered(read: Read, entities: NDArray[np.int32], relations: NDArray[np.int32]) -> Read:
    for _, block in row_blocks(read.triples):
        block[:] = renumbered(block, entities, relations)
    if read.weights is None:
        return Read(distinct(read.triples), None)
    return read.select(distinct_rows(*read))


def _split(read: Read, labels: Labels, settings: PrepareSettings) -> tuple[Read, Read, Read]:
    valid, test = draw_splits(read.triples, labels, settings.holdout_relations, settings.split_seed)
    return read.select(~(valid | test)), read.select(valid), read.select(test)


_Typed = list[tuple[str, NDArray[np.int32]]]


def _add_types(
    typed: _Typed, entities: Names, settings: PrepareSettings
) -> dict[str, NDArray[np.int32]]:
    if mark := settings.type_separator:
        marked = np.flatnonzero(mask(compute.match_substring(entities.array, mark)))
        if not len(marked):
            raise EmbedlabError(f"no entity's label holds the `type_separator` {mark!r}.")
        pieces = compute.split_pattern(entities.array.take(marked), mark, max_splits=1)
        typed += _by_name(compute.list_element(pieces, 0), marked.astype(np.int32))
    if settings.types:
        typed += _read_types(settings.types, entities, settings)
    types: dict[str, list[NDArray[np.int32]]] = {}
    for name, ids in typed:
        types.setdefault(name, []).append(ids)
    return {name: np.unique(np.concatenate(types[name])) for name in sorted(types) if name}


def _by_name(names: Any, entities: NDArray[np.int32]) -> _Typed:
    encoded = names.dictionary_encode()
    kinds = encoded.indices.to_numpy()
    groups = np.split(entities[kinds.argsort()], np.bincount(kinds).cumsum()[:-1])
    return list(zip(encoded.dictionary.to_pylist(), groups, strict=True))


def _read_types(path: Path, entities: Names, settings: PrepareSettings) -> _Typed:
    headers = ("entity label id node name", "type kind class category entity_type")
    lines, labels, names = whole_columns(*open_mapping(path, settings.encoding, headers))
    ids = entities.ids(Names(labels))
    if len(unknown := np.flatnonzero(ids < 0)):
        ids[unknown] = entities.ids(Names(compute.utf8_trim_whitespace(labels.take(unknown))))
    if (ids < 0).all():
        raise EmbedlabError("the first column names no entity of the graph.", path)
    if len(unknown := np.flatnonzero(ids < 0)):
        label, line = labels[unknown[0]].as_py(), int(lines[unknown[0]])
        message = f"{label!r} is not in the graph. {len(unknown):,} such rows are skipped."
        log.warning(located(message, path, line))
    return _by_name(compute.utf8_trim_whitespace(names.filter(ids >= 0)), ids[ids >= 0])
