"""How a served model reads a request, and refuses one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from embedlab.core.errors import EmbedlabError

_turn = threading.Lock()  # a server calls from threads, and the kernels have their own


def rows_of(request: pd.DataFrame) -> list[dict[str, Any]]:
    """MLflow passes a dictionary of lists as one row of lists. Here they are columns again."""
    lists = [name for name in request if request[name].map(pd.api.types.is_list_like).any()]
    try:
        table = request.explode(lists) if lists else request
    except ValueError:
        raise EmbedlabError(f"the columns {', '.join(lists)} differ in length.") from None
    return list(table.to_dict("records"))


@contextmanager
def answering() -> Iterator[None]:
    """One request at a time. A caller's mistake gets status 400 from MLflow's server."""
    try:
        with _turn:
            yield
    except EmbedlabError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
