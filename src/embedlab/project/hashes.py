"""Content hashes, equal to those in `dvc.lock`."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from embedlab.project.root import STATE

_IGNORED = (".git", ".hg", ".dvc", "__pycache__")
"""By DVC itself, or by a project's `.dvcignore`."""
_RECORDS = (STATE, "mlartifacts", "mlflow.db", "mlflow.db-journal")
"""What every job writes to, in a folder that is both its input and its working folder."""


def dvc_hash(path: Path) -> str:
    if path.is_dir():
        return folder_hash(file_hashes(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def file_hashes(folder: Path) -> dict[str, str]:
    """The hash of each file under `folder`, by its relative path."""
    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        skipped = _IGNORED + _RECORDS * (STATE in folders)
        folders[:] = [name for name in folders if name not in skipped]
        paths = (Path(parent, name) for name in names if name not in skipped)
        files |= {path.relative_to(folder).as_posix(): path for path in paths if path.is_file()}
    return {name: dvc_hash(files[name]) for name in sorted(files)}


def folder_hash(files: Mapping[str, str]) -> str:
    entries = [{"md5": digest, "relpath": name} for name, digest in files.items()]
    listing = json.dumps(entries, sort_keys=True).encode()
    return hashlib.md5(listing, usedforsecurity=False).hexdigest() + ".dir"
