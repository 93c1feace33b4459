"""Normalising a user's own data folder, so that no kill or rerun harms the raw data.

Three steps, each of whole files that are on disk before the next begins:

1. `train.npy` is copied to `train.raw.npy`, which is the source from then on;
2. the digest of the normalised file is added to `normalised.json`;
3. the normalised file replaces `train.npy`.

So `train.npy` is replaced only if it equals the raw copy or is a file that was made here.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from embedlab.arrays.dataset import NORMALISED_KIND, SETS, Dataset, label_count
from embedlab.arrays.normalising import Statistics, write_normalised
from embedlab.core.atomic import atomic_file, sole_writer
from embedlab.core.errors import EmbedlabError
from embedlab.core.manifest import kind_of, read_json, read_manifest, write_json
from embedlab.core.reporter import Reporter

JOURNAL = "normalised.json"
_ALREADY = "this is already normalised{}. Leave out --normalise-data."


def raw_data(folder: Path, outputs: int | None) -> Dataset:
    """A folder's data as it was before any normalising in place."""
    kind = kind_of(folder)
    if kind and (kind == NORMALISED_KIND or read_manifest(folder, kind).get("normalised")):
        raise EmbedlabError(_ALREADY.format(""), folder)
    made = _journal(folder)
    paths = {name: _raw_file(folder / f"{name}.npy", made) for name in SETS}
    return Dataset.of_files(paths, label_count(folder, outputs))


def current_data(folder: Path, outputs: int | None) -> Dataset:
    """A folder's data as SeeDot's compiler will read it."""
    data, made = Dataset.open(folder, outputs=outputs), _journal(folder)
    if made and len({_digest(path) in made for path in data.paths.values()}) > 1:
        message = "only one of train.npy and test.npy is normalised. Run with --normalise-data."
        raise EmbedlabError(message, folder)
    return data


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keep other jobs from normalising the folder, and clear what a killed one left."""
    with sole_writer(folder / JOURNAL):
        for name in (JOURNAL, *(f"{name}{end}" for name in SETS for end in (".npy", ".raw.npy"))):
            for scrap in folder.glob(f".{name}.*.partial"):
                scrap.unlink()
        yield


def normalise_in_place(
    folder: Path, raw: Dataset, statistics: Statistics, reporter: Reporter
) -> None:
    """`raw` is the folder's `raw_data`, opened while the folder is `held`."""
    for name, source in raw.paths.items():
        if source != (kept := folder / f"{name}.raw.npy"):
            with atomic_file(kept) as path:
                _flush(shutil.copyfile(source, path))
    with ExitStack() as replacing:
        made = _journal(folder)
        for name in SETS:
            path = replacing.enter_context(atomic_file(folder / f"{name}.npy"))
            write_normalised(raw, name, statistics, path, reporter)
            made.add(_digest(_flush(path)))
        with atomic_file(folder / JOURNAL) as path:
            write_json(path, {"sha256": sorted(made)})
            _flush(path)
        _flush(folder)


def _raw_file(current: Path, made: set[str]) -> Path:
    kept = current.with_suffix(".raw.npy")
    if not kept.exists():
        if made and current.exists() and _digest(current) in made:
            raise EmbedlabError(_ALREADY.format(f", and {kept.name} is gone"), current)
        return current
    if current.exists() and (digest := _digest(current)) not in made and digest != _digest(kept):
        raise EmbedlabError(
            f"this is neither {kept.name} nor what was made from it. If it is new raw data, move "
            f"{kept.name} away. If {kept.name} is the raw data, move this file away.",
            current,
        )
    return kept


def _journal(folder: Path) -> set[str]:
    if not (path := folder / JOURNAL).exists():
        return set()
    journal = read_json(path)
    if not (isinstance(journal, dict) and isinstance(journal.get("sha256"), list)):
        raise EmbedlabError("this is not embedlab's list of normalised files. Rename it.", path)
    return set(map(str, journal["sha256"]))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> Path:
    """Wait for the disk, so that the order of the steps outlasts a power cut too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    return path
