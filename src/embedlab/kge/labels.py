"""What a graph's ids stand for."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from embedlab.core.blocks import row_blocks
from embedlab.core.errors import EmbedlabError, suggest
from embedlab.core.json_files import read_json
from embedlab.core.mapped import streamed
from embedlab.core.names import Names
from embedlab.core.npy_files import read_array
from embedlab.kge.triples import Triples, renumbered


@dataclass(frozen=True, eq=False)
class Labels:
    """The text of each id of a graph or a model."""

    entities: Names
    """A sequence of labels, in the order of their ids."""
    relations: Names
    """The same, for relations."""
    types: Mapping[str, NDArray[np.int32]] = field(default_factory=dict)
    """The sorted ids of the entities of each type. An entity may have several types, or none."""

    def __post_init__(self) -> None:
        for name in ("entities", "relations"):
            if not isinstance(labels := getattr(self, name), Names):
                object.__setattr__(self, name, Names(labels))

    def entity(self, label: str, path: Path | None = None, line: int | None = None) -> int:
        return _find("entity", label, self.entities, path, line)

    def relation(self, label: str, path: Path | None = None, line: int | None = None) -> int:
        return _find("relation", label, self.relations, path, line)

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
        if other is self or not other.types:
            return self
        ids = self.entities.ids(other.entities)
        types = {name: np.setdiff1d(ids[members], -1) for name, members in other.types.items()}
        return replace(self, types={**self.types, **{n: t for n, t in types.items() if len(t)}})

    def translated(self, triples: Triples, source: "Labels") -> Triples:
        """Triples in the ids of `source` as triples in these, with -1 for a label not here."""
        if (source.entities, source.relations) == (self.entities, self.relations):
            return triples
        entities = self.entities.ids(source.entities)
        return renumbered(triples, entities, self.relations.ids(source.relations))

    def save(self, folder: Path) -> None:
        self.entities.save(folder / "entities.json")
        self.relations.save(folder / "relations.json")
        Names(list(self.types)).save(folder / "types.json")
        members = [np.asarray(ids, np.int32) for ids in self.types.values()]
        if members:
            kinds = np.arange(len(members), dtype=np.int32).repeat([*map(len, members)])
            np.save(folder / "typed.npy", np.stack([kinds, np.concatenate(members)], axis=1))

    @classmethod
    def load(cls, folder: Path) -> Self:
        entities, relations = (Names.load(folder / f"{n}.json") for n in ("entities", "relations"))
        if not (names := read_json(folder / "types.json", list[str])):
            return cls(entities, relations)
        kinds, members = read_ids(folder / "typed.npy", [len(names), len(entities)]).T
        types = np.split(members, kinds.searchsorted(np.arange(1, len(names))))
        return cls(entities, relations, dict(zip(names, types, strict=True)))

    def read_triples(self, path: Path) -> Triples:
        return read_ids(path, [len(self.entities), len(self.relations), len(self.entities)])


def read_ids(path: Path, limits: list[int]) -> NDArray[np.int32]:
    """Rows of ids, each below its column's limit. Checked, because kernels trust them."""
    ids = streamed(read_array(path, mode="r"))
    if ids.dtype != np.int32 or ids.shape[1:] != (len(limits),):
        raise EmbedlabError(f"expected int32 rows of {len(limits)} ids.", path)
    for _, block in row_blocks(ids):
        columns = zip(block.view(np.uint32).T, limits, strict=True)  # a negative id is then huge
        if any(column.max() >= limit for column, limit in columns):
            raise EmbedlabError("these ids do not fit the labels beside them.", path)
    return ids


def _find(kind: str, label: str, names: Names, path: Path | None, line: int | None) -> int:
    # An accent may be typed as part of its letter or after it. Both look the same.
    for spelling in (label, *(unicodedata.normalize(form, label) for form in ("NFC", "NFD"))):
        if (found := names.find(spelling)) is not None:
            return found
    raise EmbedlabError(f"unknown {kind} {label!r}.{names.suggest(label)}", path, line)
