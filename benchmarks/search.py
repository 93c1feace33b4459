"""The costs of a search, of listing many runs, and of identical reruns on disk.

python benchmarks/search.py [PART…]

The parts are codex-s, ilpc-small, overhead, list and disk. Together they take about 25 minutes.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import chdir, closing
from pathlib import Path

from embedlab import kge, run_job
from harness import header, reference_data, row, seconds

SEARCHES = {"codex-s": ("--model", "transe"), "ilpc-small": ()}


def command(*arguments):
    """Run an embedlab command, and return its output and its seconds."""
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "embedlab_cli", *map(str, arguments)])
    return printed, time.perf_counter() - start


def search(name):
    """Compare a search of 20 trials with one default training, each as a whole command."""
    command("kge", "prepare", reference_data("graphs", name), "--out", "graph")
    flags = ("graph", *SEARCHES[name], "--json")
    command("kge", "train", *flags, "--epochs", 1, "--out", "warm")  # This compiles the kernels.
    results = [command("kge", verb, *flags, "--out", verb) for verb in ("train", "tune")]
    (default, default_seconds), (tuned, tuned_seconds) = results
    default, tuned = json.loads(default)["metrics"], json.loads(tuned)["metrics"]
    for key in ("valid/mrr", "test/mrr"):
        row(f"{name}: {key}, default / search", f"{default[key]:.4f} / {tuned[key]:.4f}")
    times = f"{default_seconds:.0f} s / {tuned_seconds:.0f} s"
    row(f"{name}: time", f"{times}: {tuned_seconds / default_seconds:.1f}×")
    row(f"{name}: trials stopped early", f"{tuned['search/pruned']} of {tuned['search/trials']}")


def overhead(trials=40):
    """Time trials that have next to nothing to train, which bounds what a trial itself costs.

    The time includes the delivery of their runs, as the difference between two whole commands.
    """
    facts = [(f"e{n}", "next", f"e{(n + step) % 50}") for n in range(50) for step in range(1, 5)]
    kge.read_graph(facts).save("tiny")
    tune = ("kge", "tune", "tiny", "--epochs", 1, "--out", "tuned", "--trials")
    command(*tune, 5)
    few, many = (command(*tune, count)[1] for count in (5, 5 + trials))
    row("A trial with nothing to train", f"{(many - few) / trials:.2f} s")


def listing(count=5000):
    """Time `runs list` on copies of real trainings' runs, which are made in SQL for speed."""
    for dim in (16, 32, 64):
        graph = reference_data("graphs", "umls")
        run_job("kge train", graph, out=f"m{dim}", dim=dim, epochs=2)
    with closing(sqlite3.connect("mlflow.db")) as store, store:
        originals = [run_id for (run_id,) in store.execute("SELECT run_uuid FROM runs")]
        for table in ("runs", "tags", "params", "latest_metrics"):
            names = [column[1] for column in store.execute(f"PRAGMA table_info({table})")]
            values = ", ".join("?" if name == "run_uuid" else f'"{name}"' for name in names)
            store.executemany(
                f"INSERT INTO {table} SELECT {values} FROM {table} WHERE run_uuid = ?",
                ((uuid.UUID(int=n).hex, originals[n % 3]) for n in range(count - len(originals))),
            )
        (metrics,) = store.execute("SELECT count(*) FROM latest_metrics").fetchone()
    assert command("runs", "list")[0].count(b"\n") == count + 2
    spent = seconds(lambda: command("runs", "list"), repeats=5)
    row(f"`runs list`, {count:,} runs of {metrics // count} metrics each", f"{spent:.1f} s")


def disk(reruns=3):
    """Measure what the store grows by, counting the bytes of hard-linked files once."""

    def stored_bytes():
        files = filter(Path.is_file, Path("mlartifacts").rglob("*"))
        return sum({file.stat().st_ino: file.stat().st_size for file in files}.values())

    sizes = []
    for _ in range(1 + reruns):
        run_job("kge train", reference_data("graphs", "codex-s"), out="model", epochs=1)
        sizes.append(stored_bytes())
    growth = (sizes[-1] - sizes[0]) / reruns
    row(
        "Artifacts of a training / of an identical rerun",
        f"{sizes[0] / 1e3:,.0f} kB / {growth / 1e3:,.0f} kB",
    )


if __name__ == "__main__":
    parts = {"overhead": overhead, "list": listing, "disk": disk}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*SEARCHES, *parts])
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    header("Measure", "Result")
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            if part in SEARCHES:
                search(part)
            else:
                parts[part]()
