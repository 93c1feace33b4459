"""Reading and writing the files of an output folder. None of them can run code."""

import json
from pathlib import Path
from tokenize import TokenError
from typing import Any, Literal

import google_crc32c
import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from embedlab.core.errors import EmbedlabError

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
SEALED_KINDS = ("graph model", "tagger")
"""Their manifests vouch for every file. Data and exports are left for users to edit."""
_ALTERED = "this is cut short or altered{}. Restore it, as with `dvc checkout`, or train again."


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, shape: Any = Any) -> Any:
    """The file's content, which must be of the type `shape`, such as `list[str]`."""
    try:
        return TypeAdapter(shape).validate_python(parse_json(path.read_bytes(), path), strict=True)
    except ValidationError as error:
        raise EmbedlabError(f"this is damaged ({error.errors()[0]['msg']}).", path) from None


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
    """Call this last: the manifest of a model records the files that are in `folder` by then."""
    manifest = {"format": "embedlab", "format_version": FORMAT_VERSION, "kind": kind} | details
    if kind in SEALED_KINDS:
        names = (p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
        manifest["files"] = {n: _fingerprint(folder / n) for n in sorted(names) if n != MANIFEST}
        manifest["crc32c"] = _own_checksum(manifest)
    write_json(folder / MANIFEST, manifest)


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
    if kind in SEALED_KINDS:
        for name, expected in _vouched_for(folder, manifest).items():
            _verify(folder / name, expected)
    return manifest


def verify_file(path: Path) -> None:
    """Refuse a damaged file of a model, such as its `entities.npy`, that is read on its own."""
    try:
        sealed = path.is_file() and kind_of(path.parent) in SEALED_KINDS
    except (EmbedlabError, OSError):  # a manifest of someone else's
        return
    if sealed:
        for name, expected in _vouched_for(path.parent, read_json(path.parent / MANIFEST)).items():
            if Path(name).stem == path.stem:  # a table's labels are read with it
                _verify(path.parent / name, expected)


def _vouched_for(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest.get("crc32c") != _own_checksum(manifest):
        raise EmbedlabError(_ALTERED.format(""), folder / MANIFEST)
    return dict(manifest["files"])


def _verify(path: Path, expected: dict[str, Any]) -> None:
    if not path.is_file():
        raise EmbedlabError("this file of the model is missing.", path)
    if (size := path.stat().st_size) != expected["bytes"]:
        sizes = f": it has {size:,} bytes, not {expected['bytes']:,}"
        raise EmbedlabError(_ALTERED.format(sizes), path)
    if _fingerprint(path) != expected:
        raise EmbedlabError(_ALTERED.format(f": its checksum is not that in {MANIFEST}"), path)


def _fingerprint(path: Path) -> dict[str, Any]:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            checksum = google_crc32c.extend(checksum, block)
    return {"bytes": path.stat().st_size, "crc32c": f"{checksum:08x}"}


def _own_checksum(manifest: dict[str, Any]) -> str:
    """Settings such as the margin change a model's answers, so they are vouched for too."""
    rest = {key: value for key, value in manifest.items() if key != "crc32c"}
    return f"{google_crc32c.value(json.dumps(rest, sort_keys=True).encode()):08x}"
