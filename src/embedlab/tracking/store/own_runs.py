"""Read the runs of the project's own SQLite store in SQL.

MLflow's client makes several objects of every value, which is ten times slower. The tables are
MLflow's private ones, so a test checks that both ways give the same records.
"""

import math
import sqlite3
from collections import defaultdict
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from embedlab.tracking.records import RunRecord

_RUNS = """
    SELECT run_uuid, runs.name, CAST(experiment_id AS TEXT), status, start_time, experiments.name
    FROM runs JOIN experiments USING (experiment_id)
    WHERE runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
    ORDER BY start_time DESC, run_uuid
"""
_CHECKED_FILE = "store.checked"
"""The versions of MLflow and of the database's schema that were last found to agree."""


def read_runs(database: Path) -> list[RunRecord]:
    """Return the active runs that embedlab recorded, newest first."""
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        connection.execute("BEGIN")  # A job may be writing, so read one state of the tables.
        runs = connection.execute(_RUNS).fetchall()
        tags = _by_run(connection, "SELECT run_uuid, key, value FROM tags")
        params = _by_run(connection, "SELECT run_uuid, key, value FROM params")
        query = "SELECT run_uuid, key, CASE WHEN is_nan THEN ? ELSE value END FROM latest_metrics"
        metrics = _by_run(connection, query, math.inf)
    return [
        RunRecord.of(run[:5], run[5], params[run[0]].items(), metrics[run[0]].items(), tags[run[0]])
        for run in runs
        if "embedlab.version" in tags[run[0]]
    ]


def _by_run(connection: sqlite3.Connection, query: str, *values: Any) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for run_id, key, value in connection.execute(query, values):
        found[run_id][key] = value
    return found


def mark_checked(database: Path, state: Path) -> None:
    """Record that the database has the schema of the installed MLflow."""
    if not was_checked(database, state):
        with suppress(OSError, sqlite3.Error):
            (state / _CHECKED_FILE).write_text(_versions(database), "utf-8")


def was_checked(database: Path, state: Path) -> bool:
    """Return whether the database is known to need no migration, without importing MLflow."""
    with suppress(OSError, sqlite3.Error):
        checked = (state / _CHECKED_FILE).read_text("utf-8")
        return database.exists() and checked == _versions(database)
    return False


def _versions(database: Path) -> str:
    with closing(sqlite3.connect(database, timeout=20)) as connection:
        revisions = connection.execute("SELECT version_num FROM alembic_version").fetchall()
    return f"{metadata.version('mlflow')} {revisions}"
