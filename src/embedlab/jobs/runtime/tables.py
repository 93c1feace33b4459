"""Write rows as MLflow tables, which its UI shows and compares across runs."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from embedlab.io.spreadsheets import as_cell

MAX_ROWS = 5000
"""The UI loads a whole table into the browser. The CSV file of the same rows has them all."""
_FOLDER = "tables"


def write_table(
    attachments: Path, name: str, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> None:
    """Write a table among a run's attachments, in the layout of `mlflow.log_table`."""
    data = [[_cell(row[column]) for column in columns] for row in rows[:MAX_ROWS]]
    (attachments / _FOLDER).mkdir(exist_ok=True)
    table = json.dumps({"columns": list(columns), "data": data})
    (attachments / _FOLDER / f"{name}.json").write_text(table, encoding="utf-8")


def table_tags(attachments: Path) -> dict[str, str]:
    """Return the tag by which MLflow knows the tables among a run's artifacts."""
    files = sorted((attachments / _FOLDER).glob("*.json"))
    listed = [{"path": f"{_FOLDER}/{file.name}", "type": "table"} for file in files]
    return {"mlflow.loggedArtifacts": json.dumps(listed)} if listed else {}


def _cell(value: Any) -> Any:
    # A browser's JSON has no NaN, and the UI would take a nested object for a picture.
    return None if isinstance(value, float) and not math.isfinite(value) else as_cell(value)
