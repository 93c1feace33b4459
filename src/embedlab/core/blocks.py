"""Arrays of any size, a few rows at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.core.mapped import WINDOW_BYTES, release

BLOCK_VALUES = 2**16
"""As float64, this many stay in a core's cache."""


def row_blocks(array: NDArray[Any], values: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
    """Views of consecutive rows, each with its first row's index, of about so many `values`."""
    rows = max(1, (values or BLOCK_VALUES) // max(math.prod(array.shape[1:]), 1))
    passed = 0
    for start in range(0, len(array), rows):
        block = array[start : start + rows]
        yield start, block
        passed += block.nbytes
        if passed >= WINDOW_BYTES or start + rows >= len(array):
            release(array.ctypes.data)
            passed = 0


def take_rows(array: NDArray[Any], ids: NDArray[np.int64]) -> NDArray[Any]:
    """`array[ids]` for sorted ids. Reading a row of a file maps far more of it than that row."""
    taken = np.empty((len(ids), *array.shape[1:]), array.dtype)
    window = max(1, WINDOW_BYTES // max(array[:1].nbytes, 1))
    start = 0
    while start < len(ids):
        stop = int(ids.searchsorted(ids[start] + window))
        taken[start:stop] = array.take(ids[start:stop], axis=0)
        release(array.ctypes.data)
        start = stop
    return taken
