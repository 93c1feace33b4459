"""Following a project that was moved or copied. MLflow keeps its locations as absolute paths."""

import sqlite3
from contextlib import closing
from pathlib import Path

ROOT_TAG = "embedlab.root"
"""On each experiment, the folder that its locations were last right for."""

_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def follow_move(database: Path) -> None:
    """Point at the database's folder whatever lay in its earlier one. MLflow has no such call."""
    root = database.parent
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        query = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (earlier,) in connection.execute(query, (ROOT_TAG, str(root))).fetchall():
            for old, new in ((Path(earlier).as_uri(), root.as_uri()), (earlier, str(root))):
                for table, column in _LOCATIONS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": f"{old}/", "new": f"{new}/"},
                    )
            update = "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?"
            connection.execute(update, (str(root), ROOT_TAG, earlier))
