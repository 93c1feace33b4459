"""Convert each of MLflow's request formats to a table, keeping every cell as it was sent."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from embedlab.errors import EmbedlabError, suggest


def read_csv(source: Any) -> pd.DataFrame:
    """Read a CSV path or stream as text, so that `NA`, `null` and `007` keep their spelling."""
    try:
        # Given a header, pandas would take the first cell of an overlong row for its index.
        cells = pd.read_csv(source, header=None, dtype=object, na_filter=False)
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise EmbedlabError(
            f"the request is not a CSV table: {str(error).strip()}. "
            "It needs a header, and double quotes around a cell that holds a comma."
        ) from None
    table = cells.iloc[1:].set_axis(list(cells.iloc[0]), axis="columns").reset_index(drop=True)
    # `DataFrame.to_csv` writes its index first, in a column without a name. Spreadsheets add
    # columns that are wholly empty.
    kept = [
        position
        for position, name in enumerate(table.columns)
        if name or (position > 0 and table.iloc[:, position].any())
    ]
    return table.iloc[:, kept]


def as_table(request: Any, names: Collection[str]) -> Any:
    """Convert a list of rows, a dictionary of columns or a single row to a table.

    `names` lists the model's input columns. If there is only one, a list of its values is accepted
    too. Any other request is returned unchanged, for MLflow to validate.
    """
    if isinstance(request, pd.DataFrame):
        return request.astype(object)
    if isinstance(request, np.ndarray) and len(names) == 1:
        return as_table(request.tolist(), names)
    if isinstance(request, Mapping):
        if not any(map(pd.api.types.is_list_like, request.values())):
            return as_table([request], names)
        try:
            return pd.DataFrame(dict(request), dtype=object)
        except ValueError:
            columns = ", ".join(map(str, request))
            raise EmbedlabError(f"the columns {columns} are not lists of one length.") from None
    if isinstance(request, list) and request:
        if all(isinstance(row, Mapping) for row in request):
            columns_given = dict.fromkeys(name for row in request for name in row)
            cells = {name: [row.get(name) for row in request] for name in columns_given}
            return pd.DataFrame(cells, index=range(len(request)), dtype=object)
        if len(names) == 1:
            return as_table(dict.fromkeys(names, request), names)
    return request


def missing_as_none(table: pd.DataFrame) -> pd.DataFrame:
    """Mark missing cells with None, since a NaN would be mistaken for a label such as `NA`."""
    return table.astype(object).where(table.notna(), None)


def with_float_lists(table: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Make each cell of the columns `names` an array of floats. MLflow refuses `[1, 2]` as one."""
    try:
        columns = {
            name: pd.Series([np.asarray(cell, float) for cell in table[name]], table.index, object)
            for name in names
            if name in table
        }
    except (TypeError, ValueError):
        raise EmbedlabError(f"each `{'`, `'.join(names)}` must be a list of numbers.") from None
    return table.assign(**columns)


def check_columns(table: pd.DataFrame, optional: Collection[str]) -> None:
    """Refuse a duplicate column, and an unknown column that may be a misspelt `optional` one.

    An extra column, such as an id, is allowed if its rows also give every optional column.
    """
    repeated = table.columns[table.columns.duplicated()]
    if len(repeated):
        raise EmbedlabError(f"the request has the column {repeated[0]!r} twice.")
    for name in table.columns:
        given = table[name].notna()
        if name in optional or not given.any():
            continue
        for part in optional:
            # Rows with different keys make one table, where each lacks the others' cells.
            if part not in table or (not given.all() and table[part][given].isna().any()):
                raise EmbedlabError(
                    f"unknown column {name!r}.{suggest(str(name), optional)} To send other "
                    f"columns too, give all of {', '.join(optional)}, with `?` for the part to "
                    "predict."
                )


def check_params(params: Any, known: Collection[str]) -> None:
    """Refuse a parameter that the model's signature lacks."""
    if not isinstance(params, Mapping):
        return
    for name in params:
        if name not in known:
            raise EmbedlabError(f"unknown parameter {name!r}.{suggest(str(name), known)}")
