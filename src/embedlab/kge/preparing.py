"""From a user's files to a `Graph`."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from embedlab.core.delimited import read_mapping
from embedlab.core.errors import EmbedlabError, located
from embedlab.core.manifest import kind_of
from embedlab.core.splits import data_files, given_splits
from embedlab.kge import id_maps
from embedlab.kge.doubts import warn_of_doubts
from embedlab.kge.graph import SPLITS, Graph, Labels, distinct_rows, ids_among, renumbered
from embedlab.kge.settings import PrepareSettings
from embedlab.kge.splitting import draw_splits
from embedlab.kge.triple_files import Read, TripleReader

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
    reader = TripleReader(settings)
    read = {name: reader.read(splits.get(name, [])) for name in SPLITS}
    if not len(read["train"].triples):
        raise EmbedlabError("found no triples to train on.", source)
    warn_of_doubts(reader, settings)
    entities, entity_ids = _number(reader.entities, maps.get("entity"), reader, settings)
    relations, relation_ids = _number(reader.relations, maps.get("relation"), reader, settings)
    ids_of_cells = dict(zip(reader.entities, entity_ids.tolist(), strict=True))
    types = {name: {ids_of_cells[c] for c in cells} for name, cells in reader.types.items()}
    labels = Labels(entities, relations, _add_types(types, entities, settings))
    train, valid, test = (_renumbered(read[name], entity_ids, relation_ids) for name in SPLITS)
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
    cells: Mapping[str, int], id_map: Path | None, reader: TripleReader, settings: PrepareSettings
) -> tuple[list[str], NDArray[np.int32]]:
    """The labels, sorted or in the id map's order, and the place of each cell among them."""
    if id_map is None:
        labels = sorted(cells)
        return labels, ids_among(cells, {label: index for index, label in enumerate(labels)})
    labels = id_maps.read_id_map(id_map, settings.encoding)
    return labels, np.array(id_maps.resolve(cells, labels, id_map, reader.first_seen), np.int32)


def _renumbered(read: Read, entities: NDArray[np.int32], relations: NDArray[np.int32]) -> Read:
    triples = renumbered(read.triples, entities, relations)
    return Read(triples, read.weights).select(distinct_rows(triples, read.weights))


def _split(read: Read, labels: Labels, settings: PrepareSettings) -> tuple[Read, Read, Read]:
    valid, test = draw_splits(read.triples, labels, settings.holdout_relations, settings.split_seed)
    return read.select(~(valid | test)), read.select(valid), read.select(test)


def _add_types(
    types: dict[str, set[int]], entities: list[str], settings: PrepareSettings
) -> dict[str, list[int]]:
    if mark := settings.type_separator:
        if not any(mark in label for label in entities):
            raise EmbedlabError(f"no entity's label holds the `type_separator` {mark!r}.")
        for index, label in enumerate(entities):
            if mark in label:
                types.setdefault(label.partition(mark)[0], set()).add(index)
    if settings.types:
        for name, index in _read_types(settings.types, entities, settings):
            types.setdefault(name, set()).add(index)
    return {name: sorted(types[name]) for name in sorted(types) if name}


def _read_types(
    path: Path, entities: list[str], settings: PrepareSettings
) -> list[tuple[str, int]]:
    ids = {label: index for index, label in enumerate(entities)}
    headers = ("entity label id node name", "type kind class category entity_type")
    typed, unknown = [], []
    for line, label, name in read_mapping(path, settings.encoding, headers=headers):
        if (index := ids.get(label, ids.get(label.strip()))) is None:
            unknown.append((line, label))
        else:
            typed.append((name.strip(), index))
    if not typed:
        raise EmbedlabError("the first column names no entity of the graph.", path)
    if unknown:
        line, label = unknown[0]
        message = f"{label!r} is not in the graph. {len(unknown):,} such rows are skipped."
        log.warning(located(message, path, line))
    return typed
