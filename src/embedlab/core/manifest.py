"""Reading and writing the files of an output folder. None of them can run code."""

import json
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return parse_json(path.read_bytes(), path)


def parse_json(text: str | bytes, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None)
        raise EmbedlabError(f"this is not valid JSON ({error}).", path, line) from None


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


def write_manifest(folder: Path, kind: str, **details: Any) -> None:
    head = {"format": "embedlab", "format_version": FORMAT_VERSION, "kind": kind}
    write_json(folder / MANIFEST, head | details)


def kind_of(folder: Path) -> str | None:
    """What kind of output `folder` is, or None if embedlab did not write it."""
    if not (folder / MANIFEST).is_file():
        return None
    manifest = read_json(folder / MANIFEST)
    ours = isinstance(manifest, dict) and manifest.get("format") == "embedlab"
    return str(manifest.get("kind")) if ours else None


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    if not folder.exists():
        raise EmbedlabError("no such folder.", folder)
    found = kind_of(folder)
    if found != kind:
        what = f"its kind is {found!r}" if found else f"it has no {MANIFEST} of embedlab's"
        raise EmbedlabError(f"expected a folder of kind {kind!r}, but {what}.", folder)
    manifest: dict[str, Any] = read_json(folder / MANIFEST)
    if (version := manifest.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        message = (
            f"this is format version {version}, and this embedlab reads up to {FORMAT_VERSION}. "
            "Upgrade embedlab."
        )
        raise EmbedlabError(message, folder / MANIFEST)
    return manifest
