"""Set up the thread pools for a machine that other jobs share, or a container with a CPU quota.

The libraries read these variables when they load, so this runs when embedlab is imported.
"""

import math
import os
from contextlib import suppress
from pathlib import Path

_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_SPINS = "300"
"""How often an idle OpenMP thread looks for work before it sleeps.

A training step is many short parallel loops, and each ends when its last thread does. With GNU
OpenMP's default of 300,000, a thread that waits for a partner holds its core for milliseconds,
while another job's thread does the same on the core that the partner needs.
"""


def configure_threads() -> None:
    """Set the variables that the user has left unset."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)
    quotas = [quota for group in control_groups() if (quota := cpu_quota(group))]
    if quotas and math.ceil(min(quotas)) < len(os.sched_getaffinity(0)):
        os.environ.setdefault("OMP_NUM_THREADS", str(math.ceil(min(quotas))))


def control_groups() -> list[Path]:
    """Return the folders of this process's cgroup and of its ancestors. Only Linux has any."""
    with suppress(OSError):
        _, is_version_2, own = Path("/proc/self/cgroup").read_text().rpartition("::/")
        path = Path(own.strip() if is_version_2 else "")
        return [_CONTROL_GROUPS / each for each in (path, *path.parents)]
    return []


def cpu_quota(group: Path) -> float | None:
    """Return the number of cores' worth of time that a cgroup may use, or None for no limit."""
    version_2, version_1 = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]
    for names in (version_2, version_1):
        with suppress(OSError, ValueError):  # Without a limit, the quota is `max` or -1.
            quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
            return quota / period if quota > 0 else None
    return None
