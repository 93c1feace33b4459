"""The min/max dictionary of a folder of arrays."""

import logging
import math
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from embedlab.core.blocks import row_blocks
from embedlab.core.errors import EmbedlabError, located
from embedlab.core.mapped import streamed
from embedlab.core.npy_files import NotNumbersError, read_array

log = logging.getLogger(__name__)

Ranges = dict[str, list[float]]


def folder_ranges(folder: Path, skip: Container[str] = ()) -> Ranges:
    """The exact [min, max] of each array that is not empty, by name."""
    return {
        name: array_range(array, path)
        for name, path, array in _arrays(folder)
        if array.size and name not in skip
    }


def array_range(array: NDArray[Any], path: Path | None = None) -> list[float]:
    """The exact [min, max] of an array that is not empty. NaN and infinity are refused."""
    low, high = math.inf, -math.inf
    for _, block in row_blocks(np.atleast_1d(array)):
        bounds = [block.min().item() + 0, block.max().item() + 0]  # as numbers, if they are truths
        if not all(map(math.isfinite, bounds)):
            refuse_non_finite(array, path)
        low, high = min(low, bounds[0]), max(high, bounds[1])
    return [low, high]


def refuse_non_finite(array: NDArray[Any], path: Path | None) -> None:
    """Name the place of the first NaN or infinity, if there is one."""
    for start, block in row_blocks(np.atleast_1d(array)):
        if not (finite := np.isfinite(block)).all():
            row, *rest = np.unravel_index(finite.argmin(), block.shape)
            index = [int(start + row), *map(int, rest)]
            place = "row {}, column {}".format(*index) if array.ndim == 2 else f"index {index}"
            message = f"{place} (counted from 0) is {block[row, *rest]}, not a finite number."
            raise EmbedlabError(message, path)


def _arrays(folder: Path) -> Iterator[tuple[str, Path, NDArray[Any]]]:
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        if path.is_dir() or any(part.startswith(".") for part in inside.parts):
            continue  # such as the `._W.npy` that macOS leaves beside `W.npy`
        name = inside.with_suffix("").as_posix()
        if path.suffix == ".npy":
            try:
                yield name, path, streamed(read_array(path, mode="r"))
            except NotNumbersError:
                log.warning(located("left out, as it does not hold real numbers.", path))
        elif path.suffix == ".safetensors":
            for key, array in _tensors(path):
                yield f"{name}/{key}", path / key, array
        elif path.suffix == ".npz":
            log.warning(located("left out. Save each of its arrays as a .npy file.", path))


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    try:
        with safe_open(path, framework="numpy") as file:
            yield from ((key, file.get_tensor(key)) for key in sorted(file.keys()))
    except (SafetensorError, TypeError, AttributeError) as error:  # NumPy has no bfloat16 or float8
        raise EmbedlabError(f"cannot read these tensors ({error}).", path) from None
