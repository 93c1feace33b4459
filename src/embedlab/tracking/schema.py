"""Giving the project's SQLite file the tables that the installed MLflow expects."""

import os
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import mlflow.db
import mlflow.store.db_migrations
from alembic.script import ScriptDirectory

from embedlab.core.errors import EmbedlabError
from embedlab.tracking.addresses import sqlite_uri


def bring_up_to_date(database: Path, state: Path) -> None:
    """Create or upgrade it on a copy in `state`: one that a kill leaves half migrated is lost."""
    newest, *earlier = _revisions()
    exists = database.exists()
    if (revision := exists and _revision_of(database)) == newest:
        return
    if revision and revision not in earlier:
        raise EmbedlabError(f"{database} was written by a newer MLflow. Upgrade `mlflow`.")
    for scrap in state.glob("new-*.db*"):
        scrap.unlink()
    copy = state / f"new-{os.urandom(4).hex()}.db"  # MLflow remembers each name that it has opened
    if exists:
        _overwrite(copy, database)
    mlflow.db.upgrade.main([sqlite_uri(copy)], standalone_mode=False)
    if exists:
        _overwrite(database, copy)
        copy.unlink()
    else:
        copy.replace(database)


@cache
def _revisions() -> list[str]:
    """The newest is first."""
    scripts = ScriptDirectory(mlflow.store.db_migrations.__path__[0])
    return [script.revision for script in scripts.walk_revisions()]


def _revision_of(database: Path) -> str | None:
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        if not connection.execute("PRAGMA table_info(alembic_version)").fetchall():
            return None
        return next((row[0] for row in connection.execute("SELECT * FROM alembic_version")), None)


def _overwrite(database: Path, source: Path) -> None:
    """In one transaction, and in the same file, which a UI may have open."""
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(database)) as writer:
        reader.backup(writer)
