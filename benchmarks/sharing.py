"""Two trainings started together on the same cores, beside the same two in turn.

python benchmarks/sharing.py [kge] [tagger]

A training that is alone is also timed with GNU OpenMP's own setting for idle threads.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from harness import header, reference_data, row

TRAININGS = {
    "kge": (("graphs", "codex-s"), "--epochs", "12"),
    "tagger": (("corpora", "wnut17"), "--epochs", "4"),
}
OPENMP_DEFAULT = {"GOMP_SPINCOUNT": "300000"}


def timed(command, folders, variables):
    """Run a command in each folder at once, and return the seconds of the slowest training."""
    options = {"env": os.environ | variables, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen(command, cwd=folder, **options) for folder in folders]
    return max(json.loads(job.communicate()[0])["metrics"]["train/seconds"] for job in jobs)


def measure(group):
    """Print one command's row. Two trainings in turn take twice the time of one."""
    data, *flags = TRAININGS[group]
    command = [sys.executable, "-m", "embedlab_cli", group, "train", reference_data(*data), *flags]
    command += ["--out", "model", "--json"]
    with ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2)]
        timed([*command, "--epochs", "1"], folders, {})  # This makes the stores and the kernels.
        cases = [(folders[:1], OPENMP_DEFAULT), (folders[:1], {}), (folders, {})]
        turns = [[timed(command, *case) for case in cases] for _ in range(3)]
    spinning, alone, together = map(statistics.median, zip(*turns, strict=True))
    ratio = together / (2 * alone)
    row(
        f"`{group} train`", f"{spinning:.1f} s", f"{alone:.1f} s", f"{together:.1f} s: {ratio:.2f}×"
    )


if __name__ == "__main__":
    header("Command", "Alone, OpenMP's setting", "Alone", "Two at once, of two in turn")
    for group in sys.argv[1:] or TRAININGS:
        measure(group)
