"""Build a `Graph` from a user's files or tables: read them, assign ids, and attach details."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.artifacts.manifest import is_prepared, refuse_preparing
from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names
from embedlab.io.profile import Profile
from embedlab.kge.data.details.attaching import with_details
from embedlab.kge.data.details.entity_types import entity_types
from embedlab.kge.data.graph import SPLITS, Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.readers import id_maps
from embedlab.kge.data.readers.facts import PARTS, FactSource
from embedlab.kge.data.readers.formats.node_tables import read_nodes, refuse_shared_numbers
from embedlab.kge.data.readers.opening import Opener, name_edge_lists
from embedlab.kge.data.readers.reading import Reading, read_splits
from embedlab.kge.data.readers.source_files import SourceFiles, classify
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.splits.building import build_graph
from embedlab.kge.data.splits.false_facts import triple_ids
from embedlab.kge.data.triples import Triples, blocks_of, renumber

log = logging.getLogger(__name__)


def read_graph(source: Any, settings: PrepareSettings | None = None) -> Graph:
    """Read a knowledge graph from `source`.

    The source is a prepared graph folder, a file of facts, a folder of such files, or a list of
    files and folders. It may also be a DataFrame, a list of triples, or a dictionary that has those
    under `train`, `valid` and `test`. If it has no validation and test data, those splits are drawn
    from its facts.
    """
    return _read_source(source, settings or PrepareSettings(), Profile(), draws_splits=True)


def read_whole_graph(source: Any, settings: PrepareSettings, profile: Profile) -> Graph:
    """Read a graph as `read_graph` does, but hold no facts out unless the source does."""
    return _read_source(source, settings, profile, draws_splits=False)


def _read_source(
    source: Any, settings: PrepareSettings, profile: Profile, *, draws_splits: bool
) -> Graph:
    paths = _as_paths(source)
    if prepared := next(filter(is_prepared, paths), None):
        graph = Graph.load(prepared)
        if len(paths) > 1:
            raise EmbedlabError("a prepared graph cannot be joined with other files.", prepared)
        refuse_preparing(prepared, settings, PrepareSettings, "kge")
        return graph
    files = classify(paths, settings, profile) if paths else _in_memory(source, settings)
    if not draws_splits and set(files.splits) == {"train"}:
        settings = settings.model_copy(update={"valid_share": 0, "test_share": 0})
    graph = _read(files, settings, profile, paths[0] if paths else None)
    _count(graph, profile)
    return graph


def _as_paths(source: Any) -> list[Path]:
    """Return the paths that `source` is or lists, or none if it is data in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    is_path = (isinstance(item, str | os.PathLike) for item in items)
    return [Path(item) for item in items] if all(is_path) else []


def _in_memory(source: Any, settings: PrepareSettings) -> SourceFiles:
    has_splits = isinstance(source, Mapping) and "train" in source and set(source) <= set(SPLITS)
    tables = source if has_splits else {"train": source}
    named = {"entity": settings.entity_ids, "relation": settings.relation_ids}
    return SourceFiles(
        {split: [list(t) if isinstance(t, Iterator) else t] for split, t in tables.items()},
        SourceFiles.by_named_split(settings.false_facts or []),
        {kind: path for kind, path in named.items() if path},
    )


def _read(
    files: SourceFiles, settings: PrepareSettings, profile: Profile, source: Path | None
) -> Graph:
    """Read sorted files into a graph. `source` is the path that an error names."""
    opener = Opener(settings, profile, numbered=bool(files.id_maps))
    sources = {
        name: [opener.open(file) for file in files.splits[name]]
        for name in SPLITS
        if name in files.splits
    }
    for of_split in sources.values():
        name_edge_lists(of_split, of_one_split=len(sources) == 1)
    refuse_shared_numbers(files.nodes)
    for table in files.nodes:
        read_nodes(table, opener.details, profile)
    if "entity" in files.id_maps:  # An id map already decides which labels are distinct entities.
        if settings.separate_types:
            message = "this gives each label one id, so `separate_types` cannot apply."
            raise EmbedlabError(message, files.id_maps["entity"])
        settings = settings.model_copy(update={"separate_types": False})
    reading = read_splits(sources, settings, profile)
    if not len(reading.splits["train"].triples):
        raise EmbedlabError("found no triples to train on.", source)
    for pair in settings.pairs or []:
        if pair.relation not in reading.relations:
            message = (
                f"No row has both {pair.head} and {pair.tail}, so {pair.relation} is left out."
            )
            log.warning(message)

    assign_ids = partial(_assign_ids, reading, files.id_maps, settings, profile)
    entities, entity_ids = assign_ids("entity")
    relations, relation_ids = assign_ids("relation")
    true = [facts.triples for facts in reading.splits.values()]
    for block in blocks_of([*true, *reading.false_facts.values()]):
        block[:] = renumber(block, entity_ids, relation_ids)
    del true
    types = [(name, entity_ids[members]) for name, members in reading.types.items()]
    labels = Labels(
        entities, relations, entity_types(types, entities, settings), reading.namespaces
    )
    labels = with_details(labels, opener.details, profile)

    # A row that is marked as false belongs to its file's split, if the source has splits.
    false_facts: dict[str | None, list[Triples]] = {}
    for split, triples in reading.false_facts.items():
        false_facts[split if len(sources) > 1 else None] = [triples]
    for path, named_split in files.false_facts.items():
        lookup = Labels(reading.distinct_entities, reading.relations) if files.id_maps else labels
        triples = _read_false_facts(opener.open_false_facts(path), lookup, profile)
        if files.id_maps:  # The file has the facts' own cells, which may be ids.
            triples = renumber(triples, *(np.append(ids, -1) for ids in (entity_ids, relation_ids)))
        false_facts.setdefault(named_split, []).append(triples.astype(np.int32))
    unprefixed = None
    if reading.distinct_entities is not reading.entities:
        unprefixed = Names(reading.entities.array.take(entity_ids.argsort()))
    return build_graph(
        labels,
        reading.splits,
        settings,
        profile,
        false_facts={split: np.concatenate(parts) for split, parts in false_facts.items()},
        numbered=len(files.id_maps) == 2,
        unprefixed=unprefixed,
    )


def _assign_ids(
    reading: Reading,
    map_files: Mapping[str, Path],
    settings: PrepareSettings,
    profile: Profile,
    kind: str,
) -> tuple[Names, NDArray[np.int32]]:
    """Return the `entity` or `relation` labels in their final order, and the final id of each.

    The order is that of the id map if there is one, and otherwise the labels are sorted.
    """
    cells = reading.distinct_entities if kind == "entity" else reading.relations
    if kind not in map_files:
        order = compute.sort_indices(cells.array)
        ids = np.empty(len(cells), np.int32)
        ids[order.to_numpy()] = np.arange(len(cells))
        return Names(cells.array.take(order)), ids
    path = map_files[kind]
    labels = id_maps.read_id_map(path, settings)
    profile.read_as(path, f"a map of {kind} ids")
    parts: Sequence[str] = ["head", "tail"] if kind == "entity" else ["relation"]
    return labels, id_maps.resolve(cells, labels, path, partial(reading.locate, parts=parts))


def _read_false_facts(source: FactSource, labels: Labels, profile: Profile) -> Triples:
    """Return the triples [n, 3] of a file of false facts. An unknown label is -1."""
    columns: dict[str, list[Any]] = {part: [Names([]).array] for part in PARTS}
    for facts in source:
        for part, blocks in columns.items():
            cells = facts.columns[part]
            blocks.append(cells if facts.is_false is None else cells.filter(facts.is_false))
    profile.read_as(source.path, "false facts")
    triples = triple_ids(labels, *(pa.concat_arrays(blocks) for blocks in columns.values()))
    if len(triples) and (triples < 0).any(axis=1).all():
        message = (
            "no row has the graph's entities and relations. Give false facts as head, relation "
            "and tail, with the same labels as the facts."
        )
        raise EmbedlabError(message, source.path)
    return triples


def _count(graph: Graph, profile: Profile) -> None:
    """Add the numbers of facts by relation, and of entities by type, to the profile."""
    counts = np.zeros(len(graph.labels.relations), np.int64)
    for block in blocks_of(map(graph.split, SPLITS)):
        counts += np.bincount(block[:, 1], minlength=len(counts))
    profile.counts["relation"] = dict(zip(graph.labels.relations, counts.tolist(), strict=True))
    if graph.labels.types:
        profile.counts["type"] = {name: len(ids) for name, ids in graph.labels.types.items()}
