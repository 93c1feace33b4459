"""Sample the machine's load during a long job, under the names that MLflow's UI charts.

MLflow's own monitor calls the store directly, so it would lose its samples in an outage.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from embedlab.tracking.journal import SYSTEM_PREFIX, now_in_milliseconds

_SAMPLE_SECONDS = 10.0


class SystemMonitor:
    """A thread that passes a journal entry to `note` at intervals. A short job gets none."""

    def __init__(self, folder: Path, note: Callable[[str, Any], None]) -> None:
        self._folder, self._note = folder, note
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """Start sampling, unless MLflow's variable for system metrics turns that off."""
        if os.environ.get("MLFLOW_ENABLE_SYSTEM_METRICS_LOGGING", "").lower() not in ("false", "0"):
            self._thread.start()

    def stop(self) -> None:
        """Stop sampling. No entry is written after this returns."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        interval = float(os.environ.get("MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL") or 0)
        psutil.cpu_percent()  # Each call gives the load since the one before.
        while not self._stopping.wait(interval if interval > 0 else _SAMPLE_SECONDS):
            with suppress(OSError, psutil.Error):
                self._note("system", [self._sample(), now_in_milliseconds()])

    def _sample(self) -> dict[str, float]:
        memory, disk = psutil.virtual_memory(), psutil.disk_usage(str(self._folder))
        values = {
            "cpu_utilization_percentage": psutil.cpu_percent(),
            "system_memory_usage_megabytes": memory.used / 1e6,
            "system_memory_usage_percentage": 100 * memory.used / memory.total,
            "process_memory_usage_megabytes": psutil.Process().memory_info().rss / 1e6,
            "disk_usage_percentage": disk.percent,
            "disk_available_megabytes": disk.free / 1e6,
        }
        return {SYSTEM_PREFIX + name: round(value, 1) for name, value in values.items()}
