"""Content hashes, equal to those in `dvc.lock`."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path


def dvc_hash(path: Path) -> str:
    if path.is_dir():
        return folder_hash(file_hashes(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def file_hashes(folder: Path) -> dict[str, str]:
    """The hash of each file under `folder`, by its relative path."""
    files = {
        file.relative_to(folder).as_posix(): file
        for file in folder.rglob("*")
        if file.is_file() and "__pycache__" not in file.relative_to(folder).parts
    }
    return {name: dvc_hash(files[name]) for name in sorted(files)}


def folder_hash(files: Mapping[str, str]) -> str:
    entries = [{"md5": digest, "relpath": name} for name, digest in files.items()]
    listing = json.dumps(entries, sort_keys=True).encode()
    return hashlib.md5(listing, usedforsecurity=False).hexdigest() + ".dir"
