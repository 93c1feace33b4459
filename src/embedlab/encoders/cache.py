"""A cache of vectors by text and revision, so that a rerun encodes only what has changed.

Each revision of a model has one SQLite file. It holds hashes of the texts, and not the texts.
"""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

log = logging.getLogger(__name__)

_CREATE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, truncated INT)"


class Entry(NamedTuple):
    """What encoding one text gave."""

    vector: bytes
    """The values, as float32."""
    is_truncated: bool


class VectorCache:
    """The stored vectors of one model and prompt. If its file is unusable, it stores nothing."""

    def __init__(self, revision: str, prompt: str) -> None:
        folder = os.environ.get("EMBEDLAB_CACHE") or platformdirs.user_cache_dir("embedlab")
        self._path = Path(folder) / "vectors" / f"{revision}.sqlite"
        self._prompt_hash = hashlib.sha256(prompt.encode()).digest()
        self._is_usable = True

    def get(self, texts: Iterable[str]) -> dict[str, Entry]:
        """Return the entries of those `texts` that have one."""
        found = {}
        query = "SELECT vector, truncated FROM vectors WHERE key = ?"
        with self._giving_up_on_errors():
            if self._is_usable:
                with self._connect() as database:
                    for text in texts:
                        if row := database.execute(query, [self._key(text)]).fetchone():
                            found[text] = Entry(row[0], bool(row[1]))
        return found

    def put(self, entries: Mapping[str, Entry]) -> None:
        """Store the entry of each text, in one transaction."""
        rows = ((self._key(text), *entry) for text, entry in entries.items())
        with self._giving_up_on_errors():
            if self._is_usable:
                with self._connect() as database:
                    database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(self._prompt_hash + text.encode()).digest()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # A vector says much about its text, so other users may not read the folder.
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
            database.execute("PRAGMA page_size = 32768")  # Small pages would stay a quarter empty.
            database.execute(_CREATE)
            yield database

    @contextmanager
    def _giving_up_on_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._is_usable = False
            log.warning(
                f"The vectors are not cached, since {self._path} is unusable ({error}). Delete "
                "it, or set EMBEDLAB_CACHE to another folder."
            )
