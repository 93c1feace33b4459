"""Helpers that the benchmarks share, for finding public data, timing and printing tables."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def reference_data(*parts):
    """Return a path in the public data folder, or exit if EMBEDLAB_REFERENCE is not set."""
    if not (folder := os.environ.get("EMBEDLAB_REFERENCE")):
        sys.exit("Set EMBEDLAB_REFERENCE to the folder of public data. See docs/benchmarks.md.")
    return Path(folder, "data", *parts).resolve()


def seconds(action, repeats=1):
    """Call `action` this many times, and return the median duration in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_embedlab(*arguments):
    """Run a command in an empty folder, and return its peak resident memory in bytes."""
    # A child's peak counts the memory of the process it was forked from, so a small one starts it.
    starter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", starter, sys.executable, "-m", "embedlab_cli", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        peak = int(subprocess.check_output(list(map(str, command)), cwd=folder))
    return peak if sys.platform == "darwin" else peak * 1024


def header(*names):
    """Start a Markdown table with these column names."""
    print()
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
