"""Request handling that all served models share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from embedlab.serving import hooks

# MLflow imports a model's loader, and so this module, before it reads the model's first request.
hooks.install()

# The server calls from many threads, but the compiled kernels already run their own thread pool.
_request_lock = threading.Lock()


def rows_of(request: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row as a dictionary. Unlike `to_dict`, this keeps None apart from `pd.NA`."""
    return [dict(zip(request.columns, row, strict=True)) for row in request.to_numpy(object)]


@contextmanager
def answering() -> Iterator[None]:
    """Handle one request at a time, and report the caller's mistakes as HTTP status 400."""
    with _request_lock, hooks.as_bad_request():
        yield
