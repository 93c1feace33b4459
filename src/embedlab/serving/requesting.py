"""How a served model reads a request, and refuses one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from embedlab.core.errors import EmbedlabError


def rows_of(request: pd.DataFrame) -> list[dict[str, Any]]:
    """MLflow passes a dictionary of lists as one row of lists. Here they are columns again."""
    lists = [name for name in request if request[name].map(pd.api.types.is_list_like).any()]
    try:
        table = request.explode(lists) if lists else request
    except ValueError:
        raise EmbedlabError(f"the columns {', '.join(lists)} differ in length.") from None
    return list(table.to_dict("records"))


@contextmanager
def bad_request() -> Iterator[None]:
    """A caller's mistake, as the error that MLflow's server answers with status 400."""
    try:
        yield
    except EmbedlabError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
