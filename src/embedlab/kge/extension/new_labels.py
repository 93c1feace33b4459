"""Find the entities that new facts and new texts add to a model's labels."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names, text_array
from embedlab.io.profile import Profile
from embedlab.kge.data.details.entity_types import entity_types
from embedlab.kge.data.details.label_columns import loose_ids
from embedlab.kge.data.details.text_files import described_labels, with_text_files
from embedlab.kge.data.labels import NAMESPACE_MARK, Labels, Namespaces
from embedlab.kge.data.texts import Texts
from embedlab.kge.settings import ExtendSettings

log = logging.getLogger(__name__)

IdMap = NDArray[np.int32]
"""The new id of each old one."""


def relation_ids(labels: Labels, other: Labels) -> IdMap:
    """Map each relation of `other` to its id in the model's `labels`, and refuse a new one."""
    ids = loose_ids(labels.relations, other.relations.array)
    if (ids < 0).any():
        unknown = other.relations[int(ids.argmin())]
        raise EmbedlabError(
            f"the model has no relation {unknown!r}.{labels.relations.suggest(unknown)} Only "
            "entities can be added. To learn a new relation, train with `init_from`."
        )
    return ids


def with_entities_of(labels: Labels, other: Labels) -> tuple[Labels, IdMap]:
    """Append the entities of `other` that `labels` lacks, and map each of `other` to its id."""
    if labels.namespaces and not labels.namespace_names & set(other.types):
        raise EmbedlabError(
            f"the model's entities have the types {', '.join(sorted(labels.namespace_names))}, "
            "each with labels of its own, so the new facts need those types too. Read them with "
            "the `pairs` or the type columns that the graph was read with."
        )
    ids = labels.entity_ids(other)
    if not (labels.namespaces or other.namespaces):
        ids = loose_ids(labels.entities, other.entities.array)
    new = np.flatnonzero(ids < 0)
    ids[new] = len(labels.entities) + np.arange(len(new))
    spellings = [_free_spelling(labels, other, entity) for entity in new.tolist()]
    texts = other.names.take(new), other.descriptions.take(new)
    grown = _appended(labels, spellings, *texts)

    types = dict(labels.types)
    for name, members in other.types.items():
        types[name] = np.union1d(types.get(name, ids[:0]), ids[members])
    return replace(grown, types=types, namespaces=_merged(labels.namespaces, other.namespaces)), ids


def with_new_texts(
    labels: Labels, first_new: int, settings: ExtendSettings, adds_entities: bool, profile: Profile
) -> Labels:
    """Give the entities from the id `first_new` on the texts and types in the files of `settings`.

    With `adds_entities`, a label that has a description and no fact becomes an entity too.
    """
    if adds_entities and settings.descriptions:
        cells = described_labels(settings.descriptions, labels, settings.encoding)
        is_unknown = loose_ids(labels.entities, cells) < 0
        is_unknown &= loose_ids(labels.relations, cells) < 0
        # The reader refuses a label such as `7` that stands for `user::7` or `item::7`.
        new = [
            label for label in cells.filter(is_unknown).to_pylist() if not labels.spellings(label)
        ]
        labels = _appended(labels, sorted(new), Texts(), Texts())
    read = with_text_files(labels, settings, profile)
    is_new = np.arange(len(labels.entities)) >= first_new
    new_ids = np.where(is_new, np.arange(len(is_new)), -1)
    typed = [(name, np.asarray(members)) for name, members in labels.types.items()]
    return replace(
        labels,
        types=entity_types(typed, labels.entities, settings),
        names=read.names.take(new_ids).filled_from(labels.names),
        descriptions=read.descriptions.take(new_ids).filled_from(labels.descriptions),
    )


def check_for_duplicates(old: Labels, new_labels: list[str]) -> None:
    """Point out new labels that may be old entities, by their names or in another spelling.

    If most are names, the facts were written with names, and they are refused.
    """
    named = {label: found[0] for label in new_labels if (found := old.names.find(label))}
    if named and 2 * len(named) >= len(new_labels):
        label, entity = next(iter(named.items()))
        raise EmbedlabError(
            f"{label!r} is not a label of the model, but is the name of {old.entities[entity]!r}. "
            "Write the facts with labels, and not with names."
        )
    ids = Names(_letters(old.entities.array)).ids(Names(_letters(text_array(new_labels))))
    alike = named | {label: int(id) for label, id in zip(new_labels, ids, strict=True) if id >= 0}
    if alike:
        label, entity = next(iter(alike.items()))
        log.warning(
            f"{len(alike):,} new entities may be old ones, written in another way. For example, "
            f"{label!r} was added beside {old.entities[entity]!r}."
        )


def _letters(labels: Any) -> Any:
    """Return the Arrow strings `labels` in lower case, without spaces and underscores."""
    return compute.replace_substring_regex(compute.utf8_lower(labels), r"[\s_]", "")


def warn_of_missing_types(labels: Labels, first_new: int) -> None:
    """Warn if every old entity has a type, and a new one does not."""
    is_typed = np.zeros(len(labels.entities), bool)
    for members in labels.types.values():
        is_typed[members] = True
    if is_typed[:first_new].all() and not is_typed.all():
        example = labels.entities[int(is_typed.argmin())]
        log.warning(
            f"{(~is_typed).sum():,} new entities, such as {example!r}, have no type, so a query "
            "for a type never gives them. Set `types` or `type_separator`."
        )


def _free_spelling(labels: Labels, other: Labels, entity: int) -> str:
    """Return the label for a new entity. A new item 9 is `item::9` if the model has a user 9."""
    label = other.entities[entity]
    if label not in labels.entities and not labels.spellings(label):
        return label
    namespaces = sorted(labels.namespace_names | other.namespace_names)
    for name in namespaces:
        if name in other.types and other.has_type(entity, name):
            return f"{name}{NAMESPACE_MARK}{label}"
    raise EmbedlabError(f"{label!r} is a label of several types. Give its type in the new facts.")


def _appended(labels: Labels, new: list[str], names: Texts, descriptions: Texts) -> Labels:
    sizes = len(labels.entities), len(new)
    return replace(
        labels,
        entities=Names(pa.concat_arrays([labels.entities.array, text_array(new)])),
        names=Texts.joined([labels.names, names], sizes),
        descriptions=Texts.joined([labels.descriptions, descriptions], sizes),
    )


def _merged(first: Namespaces, second: Namespaces) -> Namespaces:
    merged = {relation: dict(by_end) for relation, by_end in first.items()}
    for relation, by_end in second.items():
        for end, names in by_end.items():
            known = merged.setdefault(relation, {}).get(end, [])
            merged[relation][end] = sorted({*known, *names})
    return merged
