"""Measuring how much memory this process can still allocate."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from embedlab.cores import control_groups


def free_memory() -> int:
    """Return the bytes of memory that are available to this process.

    psutil reports the whole machine's. The limits in docs/reference/files.md also respect a
    container's cgroup and `ulimit -d`, so this is the smallest of the three.
    """
    return min(psutil.virtual_memory().available, _free_under_ulimit(), *_free_in_cgroups())


def _free_under_ulimit() -> int:
    """Return the bytes that `ulimit -d` leaves, or a huge number if there is no such limit."""
    process = psutil.Process()
    if not hasattr(process, "rlimit"):
        return sys.maxsize
    soft_limit, _ = process.rlimit(psutil.RLIMIT_DATA)
    if soft_limit < 0:
        return sys.maxsize
    return max(soft_limit - process.memory_info().data, 0)


def _free_in_cgroups() -> list[int]:
    """Return the free bytes in this process's cgroup (v2) and each ancestor that has a limit."""
    free = []
    for cgroup in control_groups():
        with suppress(OSError, ValueError, KeyError):  # Without a limit, memory.max is `max`.
            free.append(room_in(cgroup))
    return free


def room_in(cgroup: Path) -> int:
    """Return the bytes left under a cgroup's limit. The page cache is reclaimable, so is free."""
    usage = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())
    limit = int((cgroup / "memory.max").read_text())
    return limit - int(usage["anon"]) - int(usage["shmem"])


def size_text(size: float) -> str:
    """Return a number of bytes as text, such as `1.5 GB` or `200 MB`."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
