"""The processor's cores and instructions, and the settings that follow from them before Paddle loads."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil

MOST_THREADS = 1024  # OpenMP aborts the process when it cannot start one
LIMIT: ContextVar[int | None] = ContextVar("threads", default=None)
# The fastest first. MKL takes the path without checking that the processor has its instructions.
_MKL_PATHS = {"7": {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}, "5": {"avx2"}}


def _threads_asked_for() -> int | None:
    """Read `OMP_NUM_THREADS`, unless it was Paddle that set it."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    if not value.isdecimal() or int(value) == 0:
        return None
    # Importing Paddle, in its launcher or here, writes a 1 that the user never asked for.
    if value == "1" and "PADDLE_LOCAL_SIZE" in os.environ:
        return None
    if value == "1" and "paddle" in sys.modules:
        return 1 if psutil.Process().environ().get("OMP_NUM_THREADS") == "1" else None  # as at the start
    return int(value)


_ASKED_FOR = _threads_asked_for()


def choose_mkl_path() -> None:
    """Name the instructions for MKL to use on AMD, where it is otherwise several times slower.

    This has an effect only before MKL's first call.
    """
    description = set(_read("/proc/cpuinfo").split())
    if "AuthenticAMD" in description:
        for path, needs in _MKL_PATHS.items():
            if needs <= description:
                os.environ.setdefault("MKL_DEBUG_CPU_TYPE", path)


def lists_bf16() -> bool:
    """Tell whether the processor lists bf16 instructions. `choose_precision` checks that they work."""
    return "avx512_bf16" in _read("/proc/cpuinfo").split()


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Make `threads` the default number, and the most cores to use, inside the block."""
    token = LIMIT.set(threads)
    try:
        yield
    finally:
        LIMIT.reset(token)


def usable_cores() -> int:
    """Count the cores that this process may run on, within its container's quota and any --threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, LIMIT.get() or cores)
    quota, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    return min(cores, math.ceil(int(quota) / int(period))) if quota.isdecimal() else cores


def default_threads() -> int:
    """Give --threads or `OMP_NUM_THREADS` if the user set one, or else this rank's share of the cores."""
    if asked_for := LIMIT.get() or _ASKED_FOR:
        return asked_for
    cores = usable_cores()
    if _read("/sys/devices/system/cpu/smt/active").strip() == "1" and cores == os.cpu_count() and cores > 2:
        cores //= 2  # two hyperthreads share one set of multipliers
    return max(1, cores // int(os.environ.get("PADDLE_LOCAL_SIZE", "1")))


def _read(path: str) -> str:
    """Read the start of a system file, or nothing if this system lacks it."""
    try:
        with Path(path).open() as file:
            return file.read(8192)
    except OSError:
        return ""
