"""Metrics and curves as files for DVC. They hold no timings, so equal runs give equal files."""

import csv
from collections.abc import Mapping
from pathlib import Path

from embedlab.core.atomic import atomic_file
from embedlab.core.json_files import write_json
from embedlab.core.reporter import Metrics, is_timing


class Report:
    """A `Reporter` that keeps the curves until the job has succeeded."""

    def __init__(self) -> None:
        self._curves: dict[str, dict[int, float]] = {}

    def progress(self, task: str, done: int, total: int) -> None:
        """A report has no use for progress."""

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            if not is_timing(name):
                self._curves.setdefault(name, {})[step] = value

    def write(self, folder: Path, metrics: Metrics) -> None:
        with atomic_file(folder / "metrics.json") as path:
            write_json(path, {k: v for k, v in metrics.items() if not is_timing(k)})
        if self._curves:
            (folder / "curves").mkdir(exist_ok=True)
        for name, points in self._curves.items():
            destination = folder / "curves" / f"{name.replace('/', '_')}.csv"
            with atomic_file(destination) as path, path.open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([("epoch", name), *points.items()])
