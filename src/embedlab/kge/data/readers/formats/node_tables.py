"""Read the table of nodes that comes beside a table of edges, for types, names and descriptions.

KGX, Neo4j, Hetionet, PrimeKG and Gephi all write such a pair. Neo4j's APOC library can also write
both into one table.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyarrow import compute

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.io.tables import Block, Table, column_key, is_blank, open_table
from embedlab.kge.data.readers.facts import PARTS, DetailKind, Details, Facts
from embedlab.kge.data.readers.settings import ReaderSettings

_ID_NAMES = ("node_index", "id", "node_id", "entity_id", "identifier", "node", "entity")
"""The best comes first. PrimeKG's edges use `node_index`, since its `node_id` is not unique."""
_DETAIL_NAMES: dict[DetailKind, tuple[str, ...]] = {
    "type": ("category", "kind", "type", "class", "labels"),
    "name": ("name", "title", "label"),
    "description": ("description", "definition", "desc", "summary"),
}
"""These may follow `node_` or `entity_`. A node's first name that is not empty is the one used."""
_LIST_SEPARATORS = {"category": r"\|", "labels": "[|;:,]"}
"""KGX writes `A|B`. Neo4j writes `A;B` for import, `:A:B` from APOC and `[A, B]` from a query."""

_NEO4J_FIELD = re.compile(
    r"(?P<name>[^:]*):(?P<field>\w+)(\[\])?(\((?P<space>[^()]*)\))?\s*(\{.*\})?(\((?P<last>.*)\))?"
)
"""This matches a column of Neo4j's header format: `name:string`, `:LABEL` or `id:ID(Person)`."""
_APOC_EDGE_COLUMNS = ("_start", "_type", "_end")
"""These are in the order of `PARTS`."""
_NODES_IN_NAME = re.compile(r"(?<![a-z])(nodes?|vertices|entities)(?![a-z])|node_?list")


class _Column(NamedTuple):
    """One name of a header, taken apart."""

    name: str
    """The name in lower case, without a Neo4j field."""
    field: str = ""
    """What follows the colon in Neo4j's header format, in upper case: `ID`, `LABEL`, `STRING`…"""
    id_space: str | None = None

    @property
    def key(self) -> str:
        """The name under which the column is looked up in `_DETAIL_NAMES`."""
        if self.field == "LABEL" or self.name == "~label":  # The latter is Amazon Neptune's.
            return "labels"
        key = "" if self.field == "IGNORE" else column_key(self.name)
        return re.sub("^(node|entity)_", "", key)


def open_nodes(path: Path, settings: ReaderSettings) -> Table | None:
    """Open a file as a table of nodes, or return None if it is not one.

    It is one if it has Neo4j's `:ID` or APOC's `_id` and `_labels`. Otherwise it needs an id
    column, and either `nodes` in the file's name or a column of names. The caller rules out tables
    of edges.
    """
    stem = path.name.lower().partition(".")[0]
    must_be_nodes = bool(re.search("(^|[-_ ])nodes$", stem))
    is_named_so = bool(_NODES_IN_NAME.search(stem))
    try:
        table = open_table(
            path,
            is_header=_may_be_header,
            encoding=settings.encoding,
            unquote=settings.unquote or None,
            ragged=True,
            tentative=True,
        )
    except EmbedlabError:
        if must_be_nodes:
            raise
        return None  # The reader of edges has more to go on, and reports what it cannot read.
    columns = _columns(table)
    fields = {column.field for column in columns}
    if "START_ID" in fields:
        return None
    if "ID" in fields or has_edges(table) or {"_id", "_labels"} <= set(_names(table)):
        return table
    roles = _roles(columns)
    are_columns_given = bool(settings.columns or settings.pairs)
    if "id" in roles and (is_named_so or ("name" in roles and not are_columns_given)):
        return table
    if must_be_nodes and not are_columns_given:
        raise table.refuse(
            "this is named as a table of nodes, but it has no `id` column.",
            "Give it a header such as `id,type,name`. If it holds facts, rename the file.",
        )
    return None


def has_edges(table: Table) -> bool:
    """Return whether a table is APOC's export of nodes and edges together."""
    return set(_APOC_EDGE_COLUMNS) <= set(_names(table))


def read_nodes(table: Table, details: Details, profile: Profile) -> None:
    """Add the types, names and descriptions in a table of nodes to `details`."""
    if not table.first_rows and "header" in table.path.name.lower():
        message = (
            "this is a header whose rows are in another file, where they could be taken for facts. "
            "Join each header to its rows: cat header.csv rows.csv > nodes.csv"
        )
        raise EmbedlabError(message, table.path)
    table.warn_of_doubtful_title()
    nodes = _NodeColumns(table)
    for block in table.blocks():
        nodes.add(block, details)
    table.record(profile, nodes.role_names)


def refuse_shared_numbers(tables: list[Table]) -> None:
    """Refuse tables of nodes that each number their own rows, which edges cannot tell apart."""
    earlier: list[tuple[Table, str | None, Any]] = []
    for table in tables if len(tables) > 1 else []:
        columns = _columns(table)
        index = _roles(columns).get("id", [0])[0]
        ids, id_space = table.whole_columns(index)[1], columns[index].id_space
        numbers = ids.filter(compute.utf8_is_digit(ids))
        for other, other_space, other_numbers in earlier:
            shared = numbers.filter(compute.is_in(numbers, other_numbers))
            if len(shared) and id_space == other_space:
                message = (
                    f"the id {shared[0].as_py()} is also in {other.path.name}, so an edge "
                    "cannot say which it means. Give every node its own id, such as drug:1."
                )
                raise EmbedlabError(message, table.path)
        earlier.append((table, id_space, numbers))


@dataclass
class ApocFile:
    """The facts of `apoc.export.csv.all`, where each row is either a node or an edge."""

    table: Table
    details: Details
    profile: Profile

    @property
    def path(self) -> Path:
        """The file that the table is in."""
        return self.table.path

    def __iter__(self) -> Iterator[Facts]:
        names = _names(self.table)
        indices = dict(zip(PARTS, map(names.index, _APOC_EDGE_COLUMNS), strict=True))
        # The properties after `_start` are those of the edges, and may be called `name` too.
        nodes = _NodeColumns(self.table, width=indices["head"]) if "_id" in names else None
        for block in self.table.blocks():
            blanks = np.array([is_blank(block.column(index)) for index in indices.values()])
            is_node = np.asarray(blanks.all(axis=0)) & (nodes is not None)
            if (is_partial := blanks.any(axis=0) & ~is_node).any():
                line = int(block.lines[is_partial.argmax()])
                raise EmbedlabError("an edge needs _start, _end and _type.", self.path, line)
            if nodes and is_node.any():
                nodes.add(block.select(is_node), self.details)
            if len(edges := block.select(~is_node)):
                yield Facts(edges.lines, {part: edges.column(i) for part, i in indices.items()})
        roles = nodes.role_names if nodes else ["_"] * len(names)
        for part, index in indices.items():
            roles[index] = part
        self.table.record(self.profile, roles)


class _NodeColumns:
    """The roles of the first `width` columns of a table of nodes."""

    def __init__(self, table: Table, width: int | None = None) -> None:
        self._path = table.path
        self._columns = _columns(table)[:width]
        self._roles = _roles(self._columns)
        self.role_names = ["_"] * table.width
        for role, indices in self._roles.items():
            for index in indices:
                self.role_names[index] = f"node {role}"
        if len(self._roles.get("id", [])) != 1:
            raise table.refuse(
                "a table of nodes needs exactly one id column.",
                "Give each node one id, and use it in the edges too.",
                self.role_names,
            )

    def add(self, block: Block, details: Details) -> None:
        """Add what a block of rows says about its nodes."""
        [id_index] = self._roles["id"]
        ids, id_space = block.column(id_index), self._columns[id_index].id_space
        if (is_missing := is_blank(ids)).any():
            line = int(block.lines[is_missing.argmax()])
            raise EmbedlabError("this node has no id.", self._path, line)
        for kind in _DETAIL_NAMES:
            for index in self._roles.get(kind, []):
                labels, values = ids, block.column(index)
                if separator := _LIST_SEPARATORS.get(self._columns[index].key):
                    labels, values = _one_row_per_item(labels, values, separator)
                one_line = compute.replace_substring_regex(values, r"\s*[\t\r\n]\s*", " ")
                details.add(kind, labels, compute.utf8_trim_whitespace(one_line), id_space)


def _one_row_per_item(labels: Any, cells: Any, separator: str) -> tuple[Any, Any]:
    """Split cells that hold lists, and repeat each label for every item of its list."""
    lists = compute.split_pattern_regex(cells, separator)
    items = compute.utf8_trim(compute.list_flatten(lists), "[]\"' ")
    return labels.take(compute.list_parent_indices(lists)), items


def _may_be_header(keys: list[str]) -> bool:
    """Return whether a row has an id column. Neo4j's `movieId:ID(Movie)` is `movieid_id_movie`."""
    return any(key in _ID_NAMES or "id" in key.split("_") for key in keys) or "start" in keys


def _columns(table: Table) -> list[_Column]:
    columns = []
    for name in map(str.strip, table.names or []):
        # APOC can write `_start:id`, where `id` is only the type of the values.
        if match := _NEO4J_FIELD.fullmatch(name):
            field = "" if match["name"] in _APOC_EDGE_COLUMNS else match["field"].upper()
            columns.append(_Column(match["name"].lower(), field, match["space"] or match["last"]))
        else:
            columns.append(_Column(name.lower()))
    return columns


def _names(table: Table) -> list[str]:
    return [column.name for column in _columns(table)]


def _roles(columns: list[_Column]) -> dict[str, list[int]]:
    """Return the indices of the columns that hold the id and each kind of detail, best first."""
    ids = [i for i, column in enumerate(columns) if column.field == "ID" or column.name == "_id"]
    id_keys = [column_key(column.name) for column in columns]
    ids = ids or [id_keys.index(name) for name in _ID_NAMES if name in id_keys][:1]
    if not ids and [key for key in id_keys if key.endswith("_id")] == id_keys[:1] != []:
        ids = [0] if id_keys[1:2] == ["name"] else []  # The header is like `person_id,name`.
    keys = [column.key for column in columns]
    roles = {"id": ids}
    for kind, names in _DETAIL_NAMES.items():
        if kind == "type" and "labels" in keys:  # Beside Neo4j's labels, `type` is only a property.
            names = ("labels",)
        found = [i for name in names for i, key in enumerate(keys) if key == name and i not in ids]
        roles[kind] = found
    return {role: indices for role, indices in roles.items() if indices}
