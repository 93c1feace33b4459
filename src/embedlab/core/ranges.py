"""The min/max dictionary of a folder of arrays."""

from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import load_file

from embedlab.core.manifest import read_array

Ranges = dict[str, list[float]]


def folder_ranges(folder: Path, skip: Container[str] = ()) -> Ranges:
    """The exact [min, max] of each array that is not empty, by name."""
    return {
        name: [array.min().item(), array.max().item()]
        for name, array in _arrays(folder)
        if array.size and name not in skip
    }


def _arrays(folder: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if path.suffix == ".npy":
            yield name, read_array(path)
        elif path.suffix == ".safetensors":
            yield from ((f"{name}/{key}", array) for key, array in sorted(load_file(path).items()))
