"""The mapping between a graph's integer ids and the labels, names and types that users see."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.errors import EmbedlabError, suggest
from embedlab.io.json_files import read_json, write_json
from embedlab.io.label_arrays import Names
from embedlab.io.npy_files import read_array
from embedlab.kge.data.texts import Texts, find_id
from embedlab.kge.data.triples import Mask, Triples, renumber
from embedlab.numeric.memmap import row_blocks, streamed

NAMESPACE_MARK = "::"
"""This separates a namespace from a label, as in `user::7`. See `namespaces.py`."""
Namespaces = dict[str, dict[str, list[str]]]
"""A mapping from a relation, and then from `head` or `tail`, to the namespaces found there."""
_TEXTS = {
    "names": "entities",
    "descriptions": "entities",
    "relation_names": "relations",
    "relation_descriptions": "relations",
}
"""The fields of `Labels` that hold `Texts`, each with the field whose ids index it."""


@dataclass(frozen=True, eq=False)
class Labels:
    """The entity and relation labels of a graph or a model, and what else is known of them."""

    entities: Names
    """The entity labels, as a sequence that is indexed by id."""
    relations: Names
    """The relation labels, as a sequence that is indexed by id."""
    types: Mapping[str, NDArray[np.int32]] = field(default_factory=dict)
    """The sorted ids of the entities of each type. An entity may have several types, or none."""
    namespaces: Namespaces = field(default_factory=dict)
    """The namespaces that occur as the `head` and as the `tail` of each relation.

    A namespace is a type with its own set of labels. A label that occurs in two of them stands for
    two entities, which are written as in `user::7` and `item::7`.
    """
    names: Texts = field(default_factory=Texts)
    """The name of each entity, or None, indexed by id. Several entities may share a name."""
    descriptions: Texts = field(default_factory=Texts)
    """The description of each entity, or None, indexed by id."""
    relation_names: Texts = field(default_factory=Texts)
    """The name of each relation, or None, indexed by id."""
    relation_descriptions: Texts = field(default_factory=Texts)
    """The description of each relation, or None, indexed by id."""

    def __post_init__(self) -> None:
        for name in ("entities", "relations"):
            labels = getattr(self, name)
            if not isinstance(labels, Names):
                object.__setattr__(self, name, Names(labels))

    def entity(self, label: str, path: Path | None = None, line: int | None = None) -> int:
        """Return the id of the entity with this label, or else with this name.

        An unknown label or an ambiguous name raises an error that points to `path` and `line`.
        """
        if self.namespaces and label not in self.entities:
            spellings = " or ".join(map(repr, self.spellings(label)))
            if spellings:
                message = f"{label!r} is a label of several types. Write {spellings}."
                raise EmbedlabError(message, path, line)
        return find_id("entity", label, self.entities, self.names, path, line, self._describe)

    def is_entity(self, text: str) -> bool:
        """Return whether `text` is the label or the name of some entity."""
        return text in self.entities or bool(self.names.find(text))

    def is_relation(self, text: str) -> bool:
        """Return whether `text` is the label or the name of some relation."""
        return text in self.relations or bool(self.relation_names.find(text))

    def display_name(self, entity: int) -> str:
        """Return an entity's name, or its label if it has none."""
        return self.names[entity] or self.entities[entity]

    def display_relation(self, relation: int) -> str:
        """Return a relation's name, or its label if it has none."""
        return self.relation_names[relation] or self.relations[relation]

    def _describe(self, entity: int) -> str:
        """Return an entity's types or description, to tell it from others of the same name."""
        types = [name for name in self.types if self.has_type(entity, name)]
        description = textwrap.shorten(self.descriptions[entity] or "", 60, placeholder="…")
        return ", ".join(filter(None, [*types[:3], description]))

    def entity_at(
        self,
        label: str,
        relation: str | None,
        end: str,
        path: Path | None = None,
        line: int | None = None,
    ) -> int:
        """Return the id of the entity that `label` means as the `head` or `tail` of `relation`.

        `end` is `"head"` or `"tail"`. The relation can resolve an ambiguous label: as the head of
        `bought`, `7` means `user::7`. If `relation` is None, all relations are considered.
        """
        relations = self.namespaces if relation is None else [relation]
        expected: set[str] = set()
        for name in relations:
            expected.update(self.namespaces.get(name, {}).get(end, []))
        spellings = self.spellings(label, expected)
        if len(spellings) == 1 and (label not in self.entities or len(expected) == 1):
            return self.entity(spellings[0])
        found = self.entity(label, path, line)
        # If the graph has an item 9 but no user 9, a query about user 9 must not use the item.
        if expected and label.isdigit():
            actual = {name for name in self.namespace_names if self.has_type(found, name)}
            if actual and not actual & expected:
                wanted = " or ".join(sorted(expected))
                message = (
                    f"unknown {wanted} {label!r}. The graph has only the {min(actual)} {label}."
                )
                raise EmbedlabError(message, path, line)
        return found

    def entity_ids(self, other: "Labels") -> NDArray[np.int32]:
        """Map each entity of `other` to its id in these labels, or to -1 if it is missing.

        The match takes namespaces into account. One graph's `user::7` is plain `7` in a graph that
        has no item 7, and user 9 never matches item 9, even if both are labelled `9`.
        """
        ids = self.entities.ids(other.entities)
        shared_namespaces = self.namespace_names | other.namespace_names
        shared_namespaces = {
            name for name in shared_namespaces if name in self.types and name in other.types
        }
        if not shared_namespaces:
            return ids
        # The extra last element is what the id -1 indexes.
        in_namespace = np.zeros(len(self.entities) + 1, bool)
        for name in shared_namespaces:
            in_namespace[self.types[name]] = True
        # First discard the matches between two namespaced entities, which may be coincidences.
        by_label = ids.copy()
        for name in shared_namespaces:
            members = other.types[name]
            ids[members] = np.where(in_namespace[by_label[members]], -1, by_label[members])
        # Then match those entities again by their bare labels, within each namespace.
        for name in sorted(shared_namespaces):
            indices = self._bare_labels(name).ids(other._bare_labels(name))
            ids[other.types[name][indices >= 0]] = self.types[name][indices[indices >= 0]]
        return ids

    @cached_property
    def namespace_names(self) -> set[str]:
        """Return the names of the types that are namespaces."""
        names: set[str] = set()
        for by_end in self.namespaces.values():
            names.update(*by_end.values())
        return names

    def spellings(self, label: str, namespaces: Iterable[str] | None = None) -> list[str]:
        """Return the qualified entity labels that a bare label may mean, such as `user::7` for `7`.

        Only the given `namespaces` are searched, or all of them by default.
        """
        namespaces = self.namespace_names if namespaces is None else namespaces
        spellings = (f"{name}{NAMESPACE_MARK}{label}" for name in sorted(namespaces))
        return [spelling for spelling in spellings if spelling in self.entities]

    def has_type(self, entity: int, name: str) -> bool:
        """Return whether an entity has the type `name`."""
        members = self.types.get(name, np.empty(0, np.int32))
        index = members.searchsorted(np.int32(entity))
        return bool(index < len(members) and members[index] == entity)

    def _bare_labels(self, name: str) -> Names:
        """Return the labels of one type's entities, without their namespace prefix."""
        labels, prefix = self.entities.array.take(self.types[name]), name + NAMESPACE_MARK
        bare = compute.utf8_slice_codeunits(labels, len(prefix))
        return Names(compute.if_else(compute.starts_with(labels, prefix), bare, labels))

    def relation(self, label: str, path: Path | None = None, line: int | None = None) -> int:
        """Return the id of the relation with this label, or else with this name."""
        return find_id("relation", label, self.relations, self.relation_names, path, line)

    def among(self, candidates: str | Iterable[str]) -> NDArray[np.int64]:
        """Return the sorted entity ids of `candidates`: a type, or a list of labels or names."""
        if not isinstance(candidates, str):
            ids = [self.entity(label) for label in candidates]
            if not ids:
                raise EmbedlabError("the list of candidates is empty.")
            return np.unique(ids).astype(np.int64)
        if candidates not in self.types:
            hint = suggest(candidates, self.types) if self.types else " This graph has no types."
            raise EmbedlabError(f"unknown type {candidates!r}.{hint}")
        return np.array(self.types[candidates], dtype=np.int64)

    def with_types_of(self, other: "Labels") -> Self:
        """Return these labels, with the entity types from `other` added to their own."""
        if other is self or not other.types:
            return self
        ids = self.entity_ids(other)
        types = dict(self.types)
        for name, members in other.types.items():
            # Merge the members instead of replacing them. A small graph lists only some entities
            # of a type, and ranking against those few would inflate the metrics.
            merged = np.setdiff1d(np.concatenate([ids[members], types.get(name, ids[:0])]), -1)
            if len(merged):
                types[name] = merged
        return replace(self, types=types)

    def with_texts_of(self, other: "Labels") -> Self:
        """Return these labels, with the names and descriptions that only `other` has."""
        if not any(getattr(other, name) for name in _TEXTS):
            return self
        ids = {"entities": other.entity_ids(self), "relations": other.relations.ids(self.relations)}
        texts = {
            name: getattr(self, name).filled_from(getattr(other, name).take(ids[owner]))
            for name, owner in _TEXTS.items()
        }
        return replace(self, **texts)

    def subset(self, entities: Mask, relations: Mask) -> "Labels":
        """Return the labels that the masks [entities] and [relations] keep, in the same order."""
        ids = {"entities": np.flatnonzero(entities), "relations": np.flatnonzero(relations)}
        new_ids = entities.cumsum(dtype=np.int32) - 1
        types = {name: new_ids[members[entities[members]]] for name, members in self.types.items()}
        return Labels(
            Names(self.entities.array.take(ids["entities"])),
            Names(self.relations.array.take(ids["relations"])),
            {name: members for name, members in types.items() if len(members)},
            self.namespaces,
            **{name: getattr(self, name).take(ids[owner]) for name, owner in _TEXTS.items()},
        )

    def translated(self, triples: Triples, source: "Labels") -> Triples:
        """Convert `triples` from the ids of `source` to these ids. Unknown labels become -1.

        If the ids are the same, this returns `triples` itself rather than a copy.
        """
        if source is self:
            return triples
        maps = self.entity_ids(source), self.relations.ids(source.relations)
        if all((ids == np.arange(len(ids), dtype=np.int32)).all() for ids in maps):
            return triples
        return renumber(triples, *maps)

    def save(self, folder: Path) -> None:
        """Write everything into an existing graph or model folder."""
        self.entities.save(folder / "entities.json")
        self.relations.save(folder / "relations.json")
        for name in _TEXTS:
            getattr(self, name).save(folder / f"{name}.arrow")
        Names(list(self.types)).save(folder / "types.json")
        if self.namespaces:
            write_json(folder / "namespaces.json", self.namespaces)
        members = [np.asarray(ids, np.int32) for ids in self.types.values()]
        if members:
            # Each row of typed.npy holds a type's index and the id of one of its entities.
            sizes = [len(ids) for ids in members]
            type_indices = np.arange(len(members), dtype=np.int32).repeat(sizes)
            np.save(folder / "typed.npy", np.stack([type_indices, np.concatenate(members)], axis=1))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the labels that `save` wrote to `folder`."""
        entities = Names.load(folder / "entities.json")
        relations = Names.load(folder / "relations.json")
        names = read_json(folder / "types.json", list[str])
        sizes = {"entities": len(entities), "relations": len(relations)}
        texts = {
            name: Texts.load(folder / f"{name}.arrow", sizes[owner])
            for name, owner in _TEXTS.items()
        }
        if not names:
            return cls(entities, relations, {}, {}, **texts)
        type_indices, members = read_ids(folder / "typed.npy", [len(names), len(entities)]).T
        types = np.split(members, type_indices.searchsorted(np.arange(1, len(names))))
        path = folder / "namespaces.json"
        namespaces = read_json(path, Namespaces) if path.exists() else {}
        return cls(entities, relations, dict(zip(names, types, strict=True)), namespaces, **texts)

    def read_triples(self, path: Path) -> Triples:
        """Memory-map a `.npy` file of triples, and check that its ids fit these labels."""
        return read_ids(path, [len(self.entities), len(self.relations), len(self.entities)])


def read_ids(path: Path, limits: list[int]) -> NDArray[np.int32]:
    """Memory-map an int32 array [n, len(limits)], and check each id against its column's limit.

    The check matters because the compiled kernels index with these ids without bounds checks.
    """
    ids = streamed(read_array(path, mode="r"))
    if ids.dtype != np.int32 or ids.shape[1:] != (len(limits),):
        raise EmbedlabError(f"expected int32 rows of {len(limits)} ids.", path)
    for _, block in row_blocks(ids):
        # Viewed as unsigned, a negative id is huge, so one comparison checks both bounds.
        columns = zip(block.view(np.uint32).T, limits, strict=True)
        if any(column.max() >= limit for column, limit in columns):
            raise EmbedlabError(
                "this file has ids that are out of range for the folder's labels.", path
            )
    return ids
