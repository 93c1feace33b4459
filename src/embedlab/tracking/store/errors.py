"""Handle the errors of MLflow's client, without importing MLflow before one is raised."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from embedlab.errors import EmbedlabError
from embedlab.tracking.store.addresses import without_credentials

ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "PERMISSION_DENIED")
"""The codes with which a store answers that it has no such thing for this user."""


@contextmanager
def suppress_mlflow_errors(*error_codes: str) -> Iterator[None]:
    """Suppress an `MlflowException` that has one of these error codes."""
    try:
        yield
    except Exception as error:
        if getattr(error, "error_code", None) not in error_codes:
            raise


@contextmanager
def explain_store_errors(problem: str = "cannot use the MLflow store") -> Iterator[None]:
    """Turn any failure in the block into an `EmbedlabError` that contains no credentials."""
    try:
        yield
    except Exception as error:  # MLflow passes on errors from database and bucket clients.
        reason = without_credentials(str(error))
        remedy = " Check MLFLOW_TRACKING_URI." if os.environ.get("MLFLOW_TRACKING_URI") else ""
        raise EmbedlabError(f"{problem}: {reason.rstrip('.')}.{remedy}") from None
