"""A graph as arrays of ids, and its folder on disk."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.core.atomic import atomic_folder
from embedlab.core.errors import EmbedlabError, suggest
from embedlab.core.manifest import read_array, read_json, read_manifest, write_json, write_manifest

SPLITS = ("train", "valid", "test")

Triples = NDArray[np.int32]
"""[n, 3]: the ids of head, relation and tail."""


@dataclass(frozen=True)
class Labels:
    """What the ids stand for."""

    entities: list[str]
    relations: list[str]
    types: dict[str, list[int]] = field(default_factory=dict)
    """The ids of the entities of each type. An entity may have several types, or none."""

    @cached_property
    def entity_ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.entities)}

    @cached_property
    def relation_ids(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.relations)}

    def entity(self, label: str, path: Path | None = None, line: int | None = None) -> int:
        return _find("entity", label, self.entity_ids, path, line)

    def relation(self, label: str, path: Path | None = None, line: int | None = None) -> int:
        return _find("relation", label, self.relation_ids, path, line)

    def among(self, candidates: str | Iterable[str]) -> NDArray[np.int64]:
        """The sorted ids of the entities of a type, or of some labels."""
        if not isinstance(candidates, str):
            if not (ids := [self.entity(label) for label in candidates]):
                raise EmbedlabError("the list of candidates is empty.")
            return np.unique(ids).astype(np.int64)
        if candidates not in self.types:
            hint = suggest(candidates, self.types) if self.types else " This graph has no types."
            raise EmbedlabError(f"unknown type {candidates!r}.{hint}")
        return np.array(self.types[candidates], dtype=np.int64)

    def with_types_of(self, other: "Labels") -> Self:
        """These labels, with the types that `other` gives them too."""
        ids = ids_among(other.entities, self.entity_ids)
        types = {
            name: np.setdiff1d(ids[members], -1).tolist() for name, members in other.types.items()
        }
        return replace(self, types=self.types | {name: ids for name, ids in types.items() if ids})

    def translated(self, triples: Triples, source: "Labels") -> Triples:
        """Triples in the ids of `source` as triples in these, with -1 for a label not here."""
        if source is self:
            return triples
        entities = ids_among(source.entities, self.entity_ids)
        return renumbered(triples, entities, ids_among(source.relations, self.relation_ids))

    def save(self, folder: Path) -> None:
        for name in ("entities", "relations", "types"):
            write_json(folder / f"{name}.json", getattr(self, name))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(read_json(folder / f"{n}.json") for n in ("entities", "relations", "types")))


def _find(kind: str, label: str, ids: dict[str, int], path: Path | None, line: int | None) -> int:
    # An accent may be typed as part of its letter or after it. Both look the same.
    for spelling in (label, *(unicodedata.normalize(form, label) for form in ("NFC", "NFD"))):
        if spelling in ids:
            return ids[spelling]
    raise EmbedlabError(f"unknown {kind} {label!r}.{suggest(label, ids)}", path, line)


def ids_among(labels: Iterable[str], ids: dict[str, int]) -> NDArray[np.int32]:
    """The id of each label, or -1 where it has none."""
    return np.array([ids.get(label, -1) for label in labels], dtype=np.int32)


@dataclass(frozen=True)
class Graph:
    labels: Labels
    train: Triples
    valid: Triples
    test: Triples
    weights: NDArray[np.float32] | None = None
    """[len(train)]: how much each training triple counts."""
    numbered: bool = False
    """Whether the ids come from the source's own id maps."""
    drawn: bool = False
    """Whether the source came unsplit and was split on reading. A prepared graph is split."""

    def split(self, name: str) -> Triples:
        return {"train": self.train, "valid": self.valid, "test": self.test}[name]

    @cached_property
    def facts(self) -> Triples:
        """The distinct triples of all splits, sorted."""
        triples = np.concatenate([self.train, self.valid, self.test])
        return triples[distinct_rows(triples)]

    def save(self, folder: str | os.PathLike[str], **details: Any) -> None:
        with atomic_folder(Path(folder)) as new:
            self.labels.save(new)
            for name in SPLITS:
                np.save(new / f"{name}.npy", self.split(name))
            if self.weights is not None:
                np.save(new / "weights.npy", self.weights)
            weighted = self.weights is not None
            write_manifest(new, "graph", weighted=weighted, numbered=self.numbered, **details)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = read_manifest(folder, "graph")
        labels = Labels.load(folder)
        train, valid, test = (read_triples(folder / f"{name}.npy", labels) for name in SPLITS)
        weights = read_array(folder / "weights.npy") if manifest["weighted"] else None
        return cls(labels, train, valid, test, weights, manifest["numbered"])


def read_triples(path: Path, labels: Labels) -> Triples:
    """Checked, because kernels trust the ids that they are given."""
    triples = read_array(path)
    limits = [len(labels.entities), len(labels.relations), len(labels.entities)]
    shaped = triples.dtype == np.int32 and triples.shape[1:] == (3,)
    if not shaped or triples.min(initial=0) < 0 or (triples.max(axis=0, initial=0) >= limits).any():
        raise EmbedlabError("these triples do not fit the labels beside them.", path)
    return triples


def distinct_rows(triples: Triples, weights: NDArray[np.float32] | None = None) -> NDArray[np.intp]:
    """The positions of the distinct triples, in sorted order. Of repeats, the heaviest is kept."""
    order = np.lexsort([*([] if weights is None else [-weights]), *triples.T[::-1]])
    first = np.ones(len(order), dtype=bool)
    first[1:] = np.diff(triples[order], axis=0).any(axis=1)
    return order[first]


def is_among(triples: Triples, others: Triples) -> NDArray[np.bool_]:
    """Which of `triples` are rows of `others`."""
    both = np.concatenate([triples, others]).astype(np.int64)
    links = np.unique(both[:, 0] << 32 | both[:, 2], return_inverse=True)[1]
    keys = links << 32 | both[:, 1]
    return np.isin(keys[: len(triples)], keys[len(triples) :])


def renumbered(
    triples: Triples, entities: NDArray[np.int32], relations: NDArray[np.int32]
) -> Triples:
    """`entities` and `relations` hold the new id for each old one."""
    head, relation, tail = triples.T
    return np.stack([entities[head], relations[relation], entities[tail]], axis=1)
