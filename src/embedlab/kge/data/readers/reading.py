"""Read the facts of all of a graph's sources, and give their labels provisional ids."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names
from embedlab.io.profile import MAX_EXAMPLES, Profile
from embedlab.io.tables import mask
from embedlab.kge.data.labels import Namespaces
from embedlab.kge.data.namespaces import EntityColumn, separate, type_members
from embedlab.kge.data.readers.facts import PARTS, Facts, FactSource
from embedlab.kge.data.readers.numbering import Numbering
from embedlab.kge.data.readers.spellings import merge_accents, refuse_quoted_twins
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.splits.dates import DateColumn
from embedlab.kge.data.splits.fact_arrays import FactArrays
from embedlab.kge.data.triples import Mask, Triples


@dataclass(frozen=True)
class Reading:
    """The contents of the input files, with provisional ids in no particular order."""

    sources: list[FactSource]
    entities: Names
    """The labels as written. A label repeats if it is an entity under each of several types."""
    distinct_entities: Names
    """The same labels, made unique with a namespace prefix on those that repeat."""
    namespaces: Namespaces
    relations: Names
    types: dict[str, NDArray[np.int32]]
    """The entities of each type."""
    splits: dict[str, FactArrays]
    false_facts: dict[str, Triples]
    """The rows of each split that are marked as false."""

    def locate(self, labels: Any, parts: Sequence[str] = PARTS) -> tuple[str, Path, int | None]:
        """Reread the files, and return the first of `labels` in them, with its file and line."""
        for source in self.sources:
            for facts in source:
                cells = [facts.columns[part] for part in parts]
                found = np.stack([mask(compute.is_in(column, labels)) for column in cells], axis=1)
                for row, part in np.argwhere(found):
                    return cells[part][row].as_py(), source.path, int(facts.lines[row]) or None
        raise EmbedlabError("the files changed while they were being read.")


class _Block(NamedTuple):
    """What is kept of a block of facts while its labels are being numbered."""

    split: str
    path: Path
    size: int
    typed_ends: list[str]
    weights: NDArray[Any] | None
    is_false: Mask | None


def read_splits(
    sources: Mapping[str, Sequence[FactSource]], settings: PrepareSettings, profile: Profile
) -> Reading:
    """Read the sources of each split."""
    blocks: list[_Block] = []
    dates = DateColumn(settings.date_format)
    has_dates, in_id_spaces = settings.splits_by_date, False
    with ThreadPoolExecutor(1) as worker:
        entities, relations, types = (Numbering(worker) for _ in range(3))
        for split, source in [(name, source) for name in sources for source in sources[name]]:
            for facts in source:
                columns = facts.columns
                typed_ends = [end for end in ("head", "tail") if f"{end}_type" in columns]
                relations.add(columns["relation"])
                entities.add(columns["head"])
                entities.add(columns["tail"])
                for end in typed_ends:
                    types.add(columns[f"{end}_type"])
                has_dates = has_dates and "date" in columns
                if has_dates:
                    dates.add(columns["date"], source.path, facts.lines)
                in_id_spaces |= facts.in_id_spaces
                _add_examples(facts, profile)
                size = len(facts.lines)
                blocks.append(
                    _Block(split, source.path, size, typed_ends, facts.weights, facts.is_false)
                )
        entity_names, ends = merge_accents(*entities.finish(), profile)
        relation_names, relation_ids = merge_accents(*relations.finish(), profile)
        type_names, type_ids = types.finish()

    if in_id_spaces and settings.separate_types is None:
        settings = settings.model_copy(update={"separate_types": True})
    entity_columns = _entity_columns(blocks, ends, relation_ids, type_ids)
    members = type_members(type_names, entity_columns)
    separated = separate(
        entity_names, relation_names, type_names, members, entity_columns, settings, profile
    )
    if len(separated.entities) > len(entity_names):
        members = type_members(type_names, entity_columns)
    del entity_columns, type_ids

    ids = list(zip(ends[::2], relation_ids, ends[1::2], strict=True))
    splits, false_facts = {}, {}
    for split in sources:
        own = [index for index, block in enumerate(blocks) if block.split == split]
        # A split by date applies only to a source with one split, so all the dates are its own.
        times = dates.times() if has_dates and len(sources) == 1 else None
        splits[split], false = _joined([blocks[i] for i in own], [ids[i] for i in own], times)
        if len(false):
            false_facts[split] = false
            profile.add_change(len(false), "rows are marked as false, and became false facts")
    all_sources = [source for name in sources for source in sources[name]]
    reading = Reading(all_sources, *separated, relation_names, members, splits, false_facts)
    if settings.unquote is None:
        refuse_quoted_twins(entity_names, relation_names, reading.locate)
    return reading


def _add_examples(facts: Facts, profile: Profile) -> None:
    for row in range(min(len(facts.lines), MAX_EXAMPLES - len(profile.examples))):
        roles = [*PARTS, *(role for role in facts.columns if role not in PARTS)]
        example = {role: facts.columns[role][row].as_py() for role in roles}
        if facts.weights is not None:
            example["weight"] = f"{facts.weights[row]:g}"
        if facts.is_false is not None:
            example["truth"] = "false" if facts.is_false[row] else "true"
        profile.add_example(example)


def _entity_columns(
    blocks: list[_Block],
    ends: list[NDArray[np.int32]],
    relations: list[NDArray[np.int32]],
    types: list[NDArray[np.int32]],
) -> list[EntityColumn]:
    """Pair the ids of each block's heads and tails with those of their relations and types."""
    next_ends, next_types = iter(ends), iter(types)
    return [
        EntityColumn(
            block.path,
            end,
            next(next_ends),
            relation_ids,
            next(next_types) if end in block.typed_ends else None,
        )
        for block, relation_ids in zip(blocks, relations, strict=True)
        for end in ("head", "tail")
    ]


def _joined(
    blocks: list[_Block], ids: list[tuple[NDArray[np.int32], ...]], dates: NDArray[Any] | None
) -> tuple[FactArrays, Triples]:
    """Concatenate a split's blocks, and return its true facts and its false ones."""
    count = sum(block.size for block in blocks)
    triples, is_false, start = np.empty((count, 3), np.int32), np.zeros(count, bool), 0
    for block, columns in zip(blocks, ids, strict=True):
        rows = slice(start, start + block.size)
        np.stack(columns, axis=1, out=triples[rows])
        if block.is_false is not None:
            is_false[rows] = block.is_false
        start += block.size
    facts = FactArrays(triples, _joined_weights(blocks), dates)
    return (facts.select(~is_false) if is_false.any() else facts), triples[is_false]


def _joined_weights(blocks: list[_Block]) -> NDArray[np.float32] | None:
    """Return the weight of each fact, or None if all are 1. Some blocks may have no weights."""
    if all(block.weights is None or (block.weights == 1).all() for block in blocks):
        return None
    parts = [np.ones(b.size, np.float32) if b.weights is None else b.weights for b in blocks]
    if any(part.dtype != np.float32 for part in parts):
        # Only the weights' ratios matter. One too small for a float32 is as good as zero.
        largest, least = (
            max(float(part.max(initial=0)) for part in parts),
            np.finfo(np.float32).tiny,
        )
        scaled = (part.astype(np.float64) / largest for part in parts)
        parts = [part.astype(np.float32).clip(min=least) for part in scaled]
    return np.concatenate(parts)
