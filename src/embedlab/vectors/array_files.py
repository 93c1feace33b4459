"""The formats that hold any label: `.npy` beside a JSON list, and Parquet."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError, located
from embedlab.core.json_files import read_json, write_json
from embedlab.core.manifest import kind_of
from embedlab.core.npy_files import read_array
from embedlab.core.vectors import Vectors
from embedlab.vectors.labels import checked_labels

log = logging.getLogger(__name__)

GROUP_VALUES = 2**22
QUANTISED, SCALES = "quantised vectors", "scales.json"


def as_float32(array: NDArray[Any], path: Path, line: int | None = None) -> NDArray[np.float32]:
    try:
        with np.errstate(over="raise", invalid="ignore"):
            return np.ascontiguousarray(array, np.float32)
    except FloatingPointError:
        raise EmbedlabError("a value is too large for a 32-bit float.", path, line) from None


def read_matrix(path: Path) -> NDArray[np.float32]:
    array = read_array(path)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu":
        message = f"expected a matrix of numbers, found {array.dtype} of shape {array.shape}."
        raise EmbedlabError(message, path)
    if kind_of(path.parent) == QUANTISED:
        scales = read_json(path.with_name(SCALES), dict[str, dict[str, Any]])
        if scale := scales.get(path.stem, {}).get("scale"):
            return as_float32(array, path) * np.float32(scale)
    if array.dtype.kind != "f":
        log.warning(located(f"this holds {array.dtype}, which is read without any scale.", path))
    return as_float32(array, path)


def npy_labels(path: Path) -> Path:
    return path.with_suffix(".json")


def write_npy(path: Path, vectors: Vectors) -> None:
    np.save(path, vectors.matrix)
    write_json(npy_labels(path), list(vectors.labels))


def read_npy(path: Path, encoding: str) -> Vectors:
    matrix = read_matrix(path)
    if not (beside := npy_labels(path)).is_file():
        message = (
            f"its labels should be a JSON list in {beside.name}. "
            "`embedlab vectors extract --vocabulary FILE` takes them from another file."
        )
        raise EmbedlabError(message, path)
    return Vectors(checked_labels(read_json(beside), beside), matrix)


def write_parquet(path: Path, vectors: Vectors) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    dim = vectors.matrix.shape[1]
    values = pa.FixedSizeListArray.from_arrays(vectors.matrix.ravel(), dim)
    table = pa.table({"label": pa.array(vectors.labels, pa.string()), "vector": values})
    rows = max(GROUP_VALUES // dim, 1)
    with path.open("wb") as file:
        parquet.write_table(table, file, row_group_size=rows, use_dictionary=False)


def read_parquet(path: Path, encoding: str) -> Vectors:
    import pyarrow as pa
    from pyarrow import compute, parquet

    def holds_text(kind: Any) -> bool:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))

    def holds_vectors(kind: Any) -> bool:
        lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
        return isinstance(kind, lists) and pa.types.is_floating(kind.value_type)

    labels: list[str] = []
    values, widths = bytearray(), set[int | None]()
    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file)
            label = _column(table.schema_arrow, "label", "text", holds_text, path)
            vector = _column(table.schema_arrow, "vector", "lists of floats", holds_vectors, path)
            for batch in table.iter_batches(4096, columns=[label, vector]):
                labels += batch[label].to_pylist()
                widths.update(compute.list_value_length(batch[vector]).unique().to_pylist())
                flat = batch[vector].flatten()
                if len(widths) > 1 or not all(widths) or flat.null_count:
                    raise EmbedlabError("the vectors differ in length, or have gaps.", path)
                values += as_float32(flat.to_numpy(), path).data
    except (pa.ArrowException, UnicodeError) as error:
        raise EmbedlabError(f"this is not a whole Parquet file ({error}).", path) from None
    matrix = np.frombuffer(values, np.float32).reshape(len(labels), next(iter(widths), 1) or 1)
    return Vectors(checked_labels(labels, path), matrix)


def _column(schema: Any, name: str, what: str, fits: Callable[[Any], bool], path: Path) -> str:
    """The column called `name`, or else the only one of the right type."""
    fitting = [field.name for field in schema if fits(field.type)]
    if len(found := [column for column in fitting if column == name] or fitting) != 1:
        raise EmbedlabError(f"expected one column of {what}, or one such named {name!r}.", path)
    return str(found[0])
