"""The matrices of a checkpoint, each read only if it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that safetensors asks it for)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from embedlab.core.errors import damaged
from embedlab.vectors.array_files import as_float32


@dataclass(frozen=True)
class Matrix:
    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], NDArray[np.float32]]


Matrices = dict[str, Matrix]
"""The two-dimensional tensors of floats that are not empty, by name."""

FLOATS = {"F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64"}


def is_matrix(shape: tuple[int, ...], dtype: str | None) -> bool:
    return len(shape) == 2 and min(shape) > 0 and dtype in FLOATS.values()


def safetensors_matrices(path: Path) -> Matrices:
    def read(name: str) -> NDArray[np.float32]:
        with safe_open(path, framework="numpy") as file:
            return as_float32(file.get_tensor(name), path)

    try:
        with safe_open(path, framework="numpy") as file:
            slices = {name: file.get_slice(name) for name in sorted(file.keys())}
            kinds = {
                n: (tuple(s.get_shape()), FLOATS.get(s.get_dtype())) for n, s in slices.items()
            }
    except SafetensorError as error:
        raise damaged(path, "safetensors file", error) from None
    return {
        name: Matrix(shape, str(dtype), partial(read, name))
        for name, (shape, dtype) in kinds.items()
        if is_matrix(shape, dtype)
    }
