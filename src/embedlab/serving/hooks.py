"""Hooks that keep MLflow from changing a request before an embedlab model sees it.

MLflow reads the CSV cell `NA` as missing, shifts `instances` that have different keys into each
other's rows, and drops unknown columns and parameters. Each of these turns one question into
another, and no entry of an MLmodel file prevents it. So a few of MLflow's functions are wrapped,
and other models' requests pass through them unchanged.
"""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import PyFuncModel, scoring_server
from mlflow.types.schema import Array

from embedlab.errors import EmbedlabError
from embedlab.serving import request_tables

# The input schemas of embedlab's loaded models, by `id`. The server's parsers are given a model's
# schema object, but not the model.
_schemas: WeakValueDictionary[int, Any] = WeakValueDictionary()

# The server calls from a pool of up to 32 threads, and the allocator keeps each thread's peak
# memory. Requests are answered one at a time anyway, so one thread answers them all.
_request_thread = ThreadPoolExecutor(1)

_Function = Callable[..., Any]


@functools.cache
def install() -> None:
    """Wrap MLflow's functions. Calling this again in the same process has no effect."""
    _wrap(PyFuncModel, "__init__", _register_schema)
    _wrap(PyFuncModel, "predict", _predict)
    _wrap(scoring_server, "parse_csv_input", _parse_csv)
    _wrap(scoring_server, "infer_and_parse_data", _parse_json)
    _wrap(scoring_server, "invocations", _invoke)


@contextmanager
def as_bad_request() -> Iterator[None]:
    """Convert an `EmbedlabError` to the exception for which MLflow's server returns status 400."""
    try:
        yield
    except EmbedlabError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None


def _wrap(owner: object, name: str, hook: _Function) -> None:
    """Replace a function with `hook`, which gets the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, wrapper)


def _register_schema(original: _Function, model: PyFuncModel, *args: Any, **kwargs: Any) -> None:
    """After a model is loaded, remember its input schema if it is one of embedlab's."""
    original(model, *args, **kwargs)
    if type(model._model_impl).__module__.startswith("embedlab.serving."):
        schema = model.metadata.get_input_schema()
        _schemas[id(schema)] = schema


def _predict(original: _Function, model: PyFuncModel, data: Any, params: Any = None) -> Any:
    """Validate a request and convert it to a table, before MLflow enforces the signature."""
    schema = model.metadata.get_input_schema()
    if id(schema) in _schemas:
        with as_bad_request():
            known = [param.name for param in model.metadata.get_params_schema()]
            request_tables.check_params(params, known)
            data = request_tables.as_table(data, schema.input_names())
            if isinstance(data, pd.DataFrame):
                request_tables.check_columns(data, schema.optional_input_names())
                vectors = [spec.name for spec in schema.inputs if isinstance(spec.type, Array)]
                data = request_tables.with_float_lists(data, vectors)
    return original(model, data, params)


def _invoke(
    original: _Function, data: Any, content_type: str, model: PyFuncModel, input_schema: Any
) -> Any:
    """Handle a server request, on the single request thread if the model is embedlab's."""
    answer = functools.partial(original, data, content_type, model, input_schema)
    if id(input_schema) not in _schemas:
        return answer()
    return _request_thread.submit(answer).result()


def _parse_csv(original: _Function, csv_input: Any, schema: Any = None) -> Any:
    """Parse a CSV request with every cell as text."""
    if id(schema) not in _schemas:
        return original(csv_input, schema)
    with as_bad_request():
        return request_tables.read_csv(csv_input)


def _parse_json(original: _Function, data: Any, schema: Any = None) -> Any:
    """Parse a JSON request without casting its values or regrouping its rows."""
    if id(schema) not in _schemas:
        return original(data, schema)
    if set(data) in ({"inputs"}, {"instances"}):
        (request,) = data.values()
        return request  # `_predict` converts it to a table.
    return request_tables.missing_as_none(
        original(data, None)
    )  # Without a schema, nothing is cast.
