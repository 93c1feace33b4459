"""`.npy` files of numbers. Reading one never unpickles it."""

from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError


class NotNumbersError(EmbedlabError):
    """A sound `.npy` file of something else, such as text or pickled objects."""


def read_array(path: Path, mode: Literal["c", "r"] = "c") -> NDArray[Any]:
    """A `.npy` file of real numbers, mapped into memory. Changes never reach the file.

    Mode `r` forbids changes, so the system sets no memory aside for them.
    """
    npy = np.lib.format
    try:
        with path.open("rb") as file:
            short = npy.read_magic(file) == (1, 0)
            *_, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)
        if not np.can_cast(dtype, np.float64):
            raise NotNumbersError(f"this is not a whole array of numbers: it holds {dtype}.", path)
        with np.errstate(over="ignore"):  # in multiplying out the shape that a header claims
            return np.asarray(npy.open_memmap(path, mode=mode))
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise EmbedlabError(f"this is not a whole array of numbers ({error}).", path) from None


def read_floats(path: Path, shape: tuple[int, ...]) -> NDArray[np.float32]:
    array = read_array(path)
    if array.shape != shape or array.dtype.kind != "f":
        message = f"expected floats of shape {shape}, found {array.dtype} of shape {array.shape}."
        raise EmbedlabError(message, path)
    return np.ascontiguousarray(array, dtype=np.float32)
