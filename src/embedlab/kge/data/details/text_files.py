"""Read the files of the `names` and `descriptions` settings, which give each label a text."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import compute

from embedlab.errors import EmbedlabError
from embedlab.io.documents.columns import may_have_header
from embedlab.io.label_arrays import text_array
from embedlab.io.label_lists import LABEL_HEADERS
from embedlab.io.profile import Profile
from embedlab.io.tables import Table, column_key, is_blank, open_table
from embedlab.io.text import label_text
from embedlab.kge.data.details.label_columns import ids_in_namespace, loose_ids
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.settings import DetailSettings
from embedlab.kge.data.texts import Texts

_LABEL_COLUMNS = {*LABEL_HEADERS.split(), "relation", "identifier", "uri", "iri", "curie"}
_TEXT_COLUMNS = {
    "name": ("name", "names", "display_name", "title", "label", "description"),
    "description": ("description", "descriptions", "desc", "definition", "comment", "text"),
}
"""The names that a header may give to the column of texts. An earlier one is preferred."""


def with_text_files(labels: Labels, settings: DetailSettings, profile: Profile) -> Labels:
    """Return `labels` with the texts from the files that `settings` name."""
    if settings.names:
        labels = with_names(labels, settings.names, settings.encoding, profile)
    if settings.descriptions:
        entities, relations = _read_texts(
            settings.descriptions, "description", labels, settings.encoding, profile
        )
        labels = replace(
            labels,
            descriptions=entities.filled_from(labels.descriptions),
            relation_descriptions=relations.filled_from(labels.relation_descriptions),
        )
    return labels


def described_labels(path: Path, labels: Labels, encoding: str) -> Any:
    """Return the distinct labels that have a text in a file of descriptions, as Arrow strings."""
    table, *columns = _open(path, "description", labels, encoding)
    if table.names is None and table.first_rows and may_have_header(table, columns[1]):
        remedy = "Give the file the header `id` and `description`."
        raise table.refuse("the first row may be a header, or a new entity.", remedy)
    _, cells, texts = table.whole_columns(*columns)
    described = cells.filter(~is_blank(cells) & ~is_blank(texts)).to_pylist()
    return text_array(dict.fromkeys(map(label_text, described)))


def with_names(labels: Labels, path: Path, encoding: str, profile: Profile | None = None) -> Labels:
    """Return `labels` with the names from a file. Labels that it does not list keep their own."""
    entities, relations = _read_texts(path, "name", labels, encoding, profile or Profile())
    return replace(
        labels,
        names=entities.filled_from(labels.names),
        relation_names=relations.filled_from(labels.relation_names),
    )


def _read_texts(
    path: Path, kind: str, labels: Labels, encoding: str, profile: Profile
) -> tuple[Texts, Texts]:
    """Return the entities' and the relations' texts. `kind` is `name` or `description`."""
    table, label_column, text_column = _open(path, kind, labels, encoding)
    lines, cells, texts = table.whole_columns(label_column, text_column)
    texts = compute.utf8_trim_whitespace(texts)
    namespace = _namespace_named(table.keys[label_column], labels) if table.keys else None
    if namespace:
        entity_ids = ids_in_namespace(labels, cells, namespace)
    else:
        entity_ids = loose_ids(labels.entities, cells)
    relation_ids = loose_ids(labels.relations, cells)
    if compute.all(compute.utf8_is_digit(cells)).as_py():
        # Entities and relations that are both numbered from 0 share labels only by chance.
        is_about_relations = bool(table.keys and table.keys[label_column] == "relation")
        (entity_ids if is_about_relations else relation_ids)[:] = -1
    unknown = np.flatnonzero((entity_ids < 0) & (relation_ids < 0))
    if labels.namespaces and not namespace:
        for row in unknown:
            if spellings := labels.spellings(cells[row].as_py()):
                message = (
                    f"{cells[row].as_py()!r} is a label of several types. Write "
                    f"{' or '.join(map(repr, spellings))}, or name the column after its type."
                )
                raise EmbedlabError(message, path, int(lines[row]))
    roles = [{label_column: "label", text_column: kind}.get(n, "_") for n in range(table.width)]
    if len(unknown) == len(cells):
        problem = "the column of labels holds none of the graph's labels."
        raise table.refuse(problem, f"Give the columns the header `id` and `{kind}`.", roles)
    table.record(profile, roles)
    has_text = ~is_blank(texts)[unknown]
    profile.add_change(has_text.sum(), f"{kind}s were left out, because no fact has their label")
    known = np.flatnonzero(entity_ids >= 0)
    repeats = len(known) - len(np.unique(entity_ids[known]))
    profile.add_change(repeats, f"{kind}s were left out, because their entity already has one")
    return (
        Texts.by_id(len(labels.entities), entity_ids, texts),
        Texts.by_id(len(labels.relations), relation_ids, texts),
    )


def _open(path: Path, kind: str, labels: Labels, encoding: str) -> tuple[Table, int, int]:
    """Open the file, and return it with the indices of its labels' and its texts' columns."""

    def columns(keys: list[str]) -> tuple[int, int] | None:
        """Return the two indices if `keys` are a header."""
        named = [index for index, key in enumerate(keys) if key]
        likely = [
            n for n in named if keys[n] in _LABEL_COLUMNS or _namespace_named(keys[n], labels)
        ]
        # The last resort is the first column, which is unnamed if it was pandas' index.
        for label_column in [*likely, *named, 0]:
            for name in _TEXT_COLUMNS[kind]:
                if name in keys and keys.index(name) != label_column:
                    return label_column, keys.index(name)
        return None

    table = open_table(
        path, is_header=lambda keys: columns(keys) is not None, widths=[2], encoding=encoding
    )
    found = columns(table.keys) if table.keys else None
    if found and table.names:
        first = table.names[found[0]]
        # A row such as `P1476, title` is data, although it looks like a header.
        is_label = first in labels.entities or first in labels.relations
        if not is_label or column_key(first) in _LABEL_COLUMNS:
            return table, *found
        table = table.with_header(False)
    if table.width < 2 or (table.width > 2 and kind == "description"):
        problem = f"expected two columns, a label and its {kind}."
        raise table.refuse(problem, f"Give those two columns the header `id` and `{kind}`.")
    return table, 0, 1


def _namespace_named(key: str, labels: Labels) -> str | None:
    """Return the namespace that a column's name stands for, as in a file `movieId,title`."""
    return next((name for name in labels.namespace_names if column_key(name) == key), None)
