"""Arrays of any size, a few rows at a time."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

BLOCK_VALUES = 2**16
"""As float64, this many stay in a core's cache."""


def row_blocks(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Views of consecutive rows of an array that is not empty, each with its first row's index."""
    rows = max(1, BLOCK_VALUES // array[0].size)
    return ((start, array[start : start + rows]) for start in range(0, len(array), rows))
