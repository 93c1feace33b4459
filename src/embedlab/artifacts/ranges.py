"""Measuring the minimum and maximum of each array in a folder, for `ranges.json`."""

import logging
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from embedlab.artifacts.kinds import ENCODER_FOLDER, ENCODER_SUMMARY
from embedlab.errors import EmbedlabError, located
from embedlab.io.npy_files import NotNumbersError, read_array
from embedlab.numeric.bounds import array_range
from embedlab.numeric.memmap import streamed

log = logging.getLogger(__name__)

Ranges = dict[str, list[float]]
"""This maps each array's name to its [min, max]."""


def folder_ranges(folder: Path, skip: Container[str] = ()) -> Ranges:
    """Return the exact [min, max] of each non-empty array whose name is not in `skip`."""
    return {
        name: array_range(array, path)
        for name, path, array in _arrays(folder)
        if array.size and name not in skip
    }


def _arrays(folder: Path) -> Iterator[tuple[str, Path, NDArray[Any]]]:
    """Yield the name, path and values of each `.npy` array and safetensors tensor."""
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        if path.is_dir() or any(part.startswith(".") for part in inside.parts):
            continue  # macOS leaves hidden files such as `._W.npy` beside `W.npy`.
        if inside.parts[0] == ENCODER_FOLDER and (folder / ENCODER_SUMMARY).is_file():
            continue  # These are a pretrained model's weights, and no result of the job.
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
