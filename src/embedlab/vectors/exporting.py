"""Choosing the tables and rows of a source, and writing them."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError, located, suggest
from embedlab.core.json_files import write_json
from embedlab.core.text import read_labels, read_lines
from embedlab.core.vectors import Vectors
from embedlab.vectors.formats import FORMATS
from embedlab.vectors.labels import NOT_IN_CELL, LabelIndex
from embedlab.vectors.projector_files import write_metadata
from embedlab.vectors.settings import ExtractSettings, Format
from embedlab.vectors.table import Source, Table

log = logging.getLogger(__name__)


def select(source: Source, settings: ExtractSettings) -> dict[str, Table]:
    """The tables that `settings` ask for, cut to `keep` and then to `top`, in their own order."""
    names = settings.tables or [name for name, table in source.tables.items() if table.by_default]
    for name in names:
        if name not in source.tables:
            raise EmbedlabError(f"there is no table {name!r}.{suggest(name, source.tables)}")
    tables = {name: source.tables[name].read() for name in names}
    if settings.keep:
        tables = _kept(tables, settings.keep, settings.encoding)
    if settings.top:
        tables = {name: _top(table, settings.top) for name, table in tables.items()}
    return tables


def _kept(tables: Mapping[str, Table], path: Path, encoding: str) -> dict[str, Table]:
    wanted = read_labels(path, encoding)
    kept, missing = {}, dict(wanted)
    for name, table in tables.items():
        index, rows = LabelIndex(table.vectors.labels), set()
        for label in wanted:
            if (row := index.get(label)) is not None:
                rows.add(row)
                missing.pop(label, None)
        if rows:
            kept[name] = _part(table, sorted(rows))
    if not kept:
        raise EmbedlabError("no line of this file is a label of the source.", path)
    if missing:
        label, line = next(iter(missing.items()))
        message = f"{label!r} has no vector. Labels left out for that reason: {len(missing):,}."
        log.warning(located(message, path, line))
    return kept


def _top(table: Table, count: int) -> Table:
    if table.counts is not None:
        return _part(table, np.sort(np.argsort(-table.counts, kind="stable")[:count]).tolist())
    return Table(Vectors(table.vectors.labels[:count], table.vectors.matrix[:count]), table.classes)


def _part(table: Table, rows: list[int]) -> Table:
    vectors = Vectors([table.vectors.labels[row] for row in rows], table.vectors.matrix[rows])
    return Table(vectors, table.classes, None if table.counts is None else table.counts[rows])


def export(folder: Path, name: str, table: Table, format: Format, *, verbatim: bool) -> int:
    """Write a table's files, and return how many labels had to be respelt."""
    file_format, vectors = FORMATS[format], table.vectors
    path = folder / f"{name}{file_format.ending}"
    if not (verbatim and format == "text"):
        vectors = file_format.fitted(vectors, path)
    file_format.write(path, vectors)
    spellings = list(zip(table.vectors.labels, vectors.labels, strict=True))
    classes = {
        new: NOT_IN_CELL.sub("_", table.classes[old])
        for old, new in spellings
        if old in table.classes
    }
    if classes:
        _write_classes(labels_file(folder, name), classes)
        if format == "projector":
            write_metadata(path, vectors.labels, classes)
    if respelt := {new: old for old, new in spellings if new != old}:
        write_json(folder / f"{name}.respelt.json", respelt)
    return len(respelt)


def finite_range(name: str, matrix: NDArray[np.float32]) -> list[float]:
    """[min, max] of the values that are finite. A diverged model's others are exported too."""
    if not np.isfinite(bounds := [matrix.min(), matrix.max()]).all():
        finite = matrix[np.isfinite(matrix)]
        log.warning("%s has %d values that are NaN or infinite.", name, matrix.size - finite.size)
        bounds = [finite.min(), finite.max()] if finite.size else []
    return [*map(float, bounds)]


def read_classes(folder: Path, name: str) -> dict[str, str]:
    """The labels file of an export's table, if it has one."""
    lines = list(read_lines(path)) if (path := labels_file(folder, name)).is_file() else []
    return dict(line.rstrip("\r\n").partition("\t")[::2] for line in lines[1:])


def labels_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.labels.tsv"


def _write_classes(path: Path, classes: Mapping[str, str]) -> None:
    lines = [f"{label}\t{of}\n" for label, of in classes.items() if not NOT_IN_CELL.search(label)]
    if left_out := len(classes) - len(lines):
        log.warning("%s leaves out %d labels that hold a tab or a line break.", path.name, left_out)
    path.write_bytes("".join(["label\tclass\n", *lines]).encode())
