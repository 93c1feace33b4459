"""The tables of embedlab's own models.

They are taken from the folder's files, so that an export needs neither PyTorch nor the code of a
user's model.
"""

from pathlib import Path

import numpy as np

from embedlab.core.errors import EmbedlabError, suggest
from embedlab.core.json_files import read_json
from embedlab.core.manifest import read_manifest
from embedlab.core.npy_files import read_floats
from embedlab.core.vectors import Vectors
from embedlab.kge.labels import Labels
from embedlab.vectors.formats import read
from embedlab.vectors.labels import names_apart
from embedlab.vectors.table import Source, Table


def graph_model_tables(folder: Path) -> Source:
    settings = read_manifest(folder, "graph model")["settings"]
    labels = Labels.load(folder)
    facts = labels.read_triples(folder / "facts.npy")
    types: dict[str, list[str]] = {}
    for name, entities in sorted(labels.types.items()):
        for entity in entities:
            types.setdefault(labels.entities[entity], []).append(name)
    classes = {entity: "|".join(names) for entity, names in types.items()}
    degrees = np.bincount(facts[:, ::2].ravel(), minlength=len(labels.entities))
    uses = np.bincount(facts[:, 1], minlength=len(labels.relations))
    tables = {
        "entities": Table(read(folder / "entities.npy"), classes, degrees),
        "relations": Table(read(folder / "relations.npy"), counts=uses),
    }
    if settings["reciprocal"]:
        shape = tables["relations"].vectors.matrix.shape
        rows = read_floats(folder / "reciprocal_relations.npy", shape)
        names = names_apart(labels.relations, "^-1")
        tables["reciprocal_relations"] = Table(Vectors(names, rows), counts=uses)
    return Source.of(tables)


def tagger_tables(folder: Path, layer: str | None) -> Source:
    read_manifest(folder, "tagger")
    if not read_json(folder / "labels.json"):
        raise EmbedlabError("this tagger has no layers on words, and so no word vectors.", folder)
    words, tags = read(folder / "words.npy"), read_json(folder / "word_tags.json")
    if not (layer := layer or next(iter(tags), None)):
        return Source.of({"words": Table(words)})
    if layer not in tags:
        raise EmbedlabError(f"this tagger has no layer {layer!r}.{suggest(layer, tags)}", folder)
    classes = {word: tag for word, tag in zip(words.labels, tags[layer], strict=True) if tag}
    return Source.of({"words": Table(words, classes)})
