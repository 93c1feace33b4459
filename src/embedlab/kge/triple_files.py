"""Reading triples from a file of triples or from a wide table."""

import logging
import math
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from embedlab.core.delimited import Table, column_key, open_table
from embedlab.core.errors import EmbedlabError, located, suggest
from embedlab.kge.graph import Triples
from embedlab.kge.headers import PARTS, SAY_WHICH, header_roles, names_triples
from embedlab.kge.settings import Pair, PrepareSettings

log = logging.getLogger(__name__)

_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Read:
    triples: Triples
    weights: NDArray[np.float32] | None

    def select(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Read":
        return Read(self.triples[rows], None if self.weights is None else self.weights[rows])


class TripleReader:
    """Reads files in turn, numbering labels as they first appear."""

    def __init__(self, settings: PrepareSettings) -> None:
        self._settings = settings
        self._missing = frozenset(settings.missing)
        self.entities: dict[str, int] = {}
        self.relations: dict[str, int] = {}
        self.types: dict[str, set[str]] = {}
        self.first_seen: dict[str, tuple[Path, int]] = {}
        """Where each label first stands, for messages."""

    def read(self, paths: Sequence[Path]) -> Read:
        ids, weights = array("i"), array("f")
        entities, relations = self.entities, self.relations
        for path in paths:
            for line, head, relation, tail, weight in self._triples(path):
                if head not in entities or relation not in relations or tail not in entities:
                    for label, known in ((head, entities), (relation, relations), (tail, entities)):
                        known.setdefault(label, len(known))
                        self.first_seen.setdefault(label, (path, line))
                ids.extend((entities[head], relations[relation], entities[tail]))
                weights.append(weight)
        triples = np.frombuffer(ids, dtype=np.int32).reshape(-1, 3)
        weighted = np.frombuffer(weights, dtype=np.float32)
        return Read(triples, weighted if (weighted != 1).any() else None)

    def _triples(self, path: Path) -> Iterator[tuple[int, str, str, str, float]]:
        if self._settings.pairs:
            return self._from_pairs(path, self._settings.pairs)
        return self._from_columns(path)

    def _from_pairs(
        self, path: Path, pairs: list[Pair]
    ) -> Iterator[tuple[int, str, str, str, float]]:
        table, at = self._open_by_names(path, [c for pair in pairs for c in (pair.head, pair.tail)])
        absent = self._missing
        for line, cells in self._rows(table):
            for pair in pairs:
                head, tail = cells[at[pair.head]], cells[at[pair.tail]]
                if head not in absent and tail not in absent and head.strip() and tail.strip():
                    self.types.setdefault(pair.head_type or pair.head, set()).add(head)
                    self.types.setdefault(pair.tail_type or pair.tail, set()).add(tail)
                    yield line, head, pair.relation, tail, 1.0

    def _from_columns(self, path: Path) -> Iterator[tuple[int, str, str, str, float]]:
        table, at = self._open(path)
        head_at, relation_at, tail_at = (at[part] for part in PARTS)
        typed = [
            (at[part], at[f"{part}_type"]) for part in ("head", "tail") if f"{part}_type" in at
        ]
        for line, cells in self._rows(table):
            triple = head, relation, tail = cells[head_at], cells[relation_at], cells[tail_at]
            if not self._missing.isdisjoint(triple):
                continue
            if not (head.strip() and relation.strip() and tail.strip()):
                part = PARTS[[cell.strip() for cell in triple].index("")]
                message = f'the {part} is empty. To leave such rows out, set `missing: [""]`.'
                raise EmbedlabError(message, path, line)
            for label_at, type_at in typed:
                if name := cells[type_at].strip():
                    self.types.setdefault(name, set()).add(cells[label_at])
            weight = _weight(cells[at["weight"]], table, line) if "weight" in at else 1.0
            yield line, head, relation, tail, weight

    def _rows(self, table: Table) -> Iterator[tuple[int, list[str]]]:
        if self._settings.trim:
            return ((line, [cell.strip() for cell in cells]) for line, cells in table.rows())
        return table.rows()

    def _open(self, path: Path) -> tuple[Table, Mapping[str, int]]:
        """The table, and the column of each role."""
        columns, header = self._settings.columns, self._settings.header
        if isinstance(columns, dict):
            table, at = self._open_by_names(path, list(columns.values()))
            return table, {role: at[name] for role, name in columns.items()}

        def recognised(names: list[str]) -> bool:
            return header is not False and names_triples(names)

        widths = [len(columns)] if columns else [3, 4]
        table = self._table(path, widths, recognised)
        if header and table.header is None:
            table = table.headed_by_first_row()
        if not columns:
            at = _roles_by_header(table) if table.header else _roles_by_place(table)
        elif len(columns) == table.width:
            at = {role: index for index, role in enumerate(columns)}
        else:
            message = f"`columns` has {len(columns)} entries, for {table.width} columns."
            raise EmbedlabError(message, path, table.header_line)
        if header is None and table.header is None:
            _warn_of_unknown_header(table, at["relation"])
        return table, at

    def _open_by_names(self, path: Path, names: list[str]) -> tuple[Table, dict[str, int]]:
        keys = {name: column_key(name) for name in names}
        table = self._table(path, range(2, 10_000), lambda row: set(keys.values()) <= set(row))
        if table.header is None:
            line, cells = max(islice(table.cells(), 20), key=lambda r: len(r[1]), default=(1, []))
            absent = next((n for n in names if keys[n] not in map(column_key, cells)), names[0])
            raise EmbedlabError(f"no column {absent!r}.{suggest(absent, cells)}", path, line)
        for name, key in keys.items():
            if table.header.count(key) > 1:
                raise EmbedlabError(f"two columns are named {name!r}.", path, table.header_line)
        return table, {name: table.header.index(key) for name, key in keys.items()}

    def _table(
        self, path: Path, widths: Sequence[int], is_header: Callable[[list[str]], bool]
    ) -> Table:
        separator, encoding = self._settings.separator, self._settings.encoding
        return open_table(
            path, widths=widths, is_header=is_header, separator=separator, encoding=encoding
        )


def _roles_by_header(table: Table) -> dict[str, int]:
    """Parts that the header does not name take the columns that are left, in order."""
    assert table.header
    if not (named := header_roles(table)):
        return _roles_by_place(table)
    unnamed = [part for part in PARTS if part not in named]
    left = [column for column in range(table.width) if column not in named.values()]
    if unnamed and len(unnamed) != len(left):
        message = (
            f"cannot tell which column is the {unnamed[0]}. {SAY_WHICH} If none is, set `pairs`."
        )
        raise EmbedlabError(message, table.path, table.header_line)
    roles = named | dict(zip(unnamed, left, strict=False))
    if left:
        reading = ", ".join(f"{table.header[roles[part]]} as {part}" for part in PARTS)
        log.info(located(f"reading {reading}.", table.path))
    return roles


def _roles_by_place(table: Table) -> dict[str, int]:
    if table.width == 4:
        message = "the fourth column is read as weights. If it is not, set `columns`."
        log.warning(located(message, table.path))
    rows = [cells for _, cells in islice(table.rows(), _SAMPLE_ROWS)]
    second, third = (len({cells[column] for cells in rows}) for column in (1, 2))
    if second > max(3 * third, 10):
        message = (
            "the second column is read as relations, but it varies far more than the third. "
            "If those are the relations, set `columns: [head, tail, relation]`."
        )
        log.warning(located(message, table.path))
    return dict(zip((*PARTS, "weight"), range(table.width), strict=False))


def _weight(cell: str, table: Table, line: int) -> float:
    try:
        weight = table.number(cell)
    except ValueError:
        weight = math.nan
    if not 1e-30 < weight < 1e30:
        message = (
            f"the weight {cell!r} is not a positive number such as 0.5. If this column holds no "
            "weights, skip it: `columns: [head, relation, tail, _]`."
        )
        raise EmbedlabError(message, table.path, line)
    return weight


def _warn_of_unknown_header(table: Table, relation_at: int) -> None:
    """Relations repeat. One that stands only in the first row is probably a column's name."""
    rows = list(islice(table.rows(), _SAMPLE_ROWS))
    if 0 < 2 * len({cells[relation_at] for _, cells in rows[1:]}) < len(rows):
        line, first = rows[0]
        later = (cells[relation_at] for _, cells in islice(table.rows(), 1, None))
        if first[relation_at] not in later:
            message = (
                f"{', '.join(first)} is read as a triple. If it is a header, set `header: true`."
            )
            log.warning(located(message, table.path, line))
