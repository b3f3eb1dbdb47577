"""How much memory this process can have: its share of the machine's, within its cgroup and its ulimit."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
"""By controller, for versions 2 and 1: the folder of the hierarchy, and the file of the limit."""


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def most_bytes() -> int:
    """Give the resident size that the process could not pass even on an idle machine, swap included."""
    machine = min([psutil.virtual_memory().total, *cgroup_limits()]) + psutil.swap_memory().total
    return min([machine // _local_ranks(), *_ulimits()])


def usable_bytes() -> int:
    """Give the resident size that the process can reach now, beside other programs and without swap."""
    free = resident_bytes() + psutil.virtual_memory().available // _local_ranks()
    return min([free, *(limit // _local_ranks() for limit in cgroup_limits()), *_ulimits()])


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """List the memory limits of the process's cgroup and of those above it, where a scheduler sets them."""
    limits = []
    with suppress(OSError):  # not Linux
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _CGROUP_FILES:
                hierarchy, name = _CGROUP_FILES[controller]
                own = Path(group.lstrip("/"))
                for folder in (own, *own.parents):
                    with suppress(OSError, ValueError):  # no file, or "max"
                        limits.append(int((root / "sys/fs/cgroup" / hierarchy / folder / name).read_text()))
    return limits


def _ulimits() -> list[int]:
    """Turn `ulimit -v` and `ulimit -d` into resident sizes. They also count pages that are only mapped."""
    if sys.platform != "linux":
        return []
    process = psutil.Process()
    used = process.memory_info()
    counted = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data}
    limits = {kind: process.rlimit(kind)[0] for kind in counted}
    return [used.rss + limits[kind] - counted[kind] for kind in counted if limits[kind] >= 0]


def _local_ranks() -> int:
    return int(os.environ.get("PADDLE_LOCAL_SIZE", "1"))
