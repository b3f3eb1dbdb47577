"""Settings of the process that depend on the machine. Imported before Paddle, so it must not import it."""

import math
import os
import sys
from pathlib import Path

import psutil

# The fastest first. MKL takes the path without looking whether the processor has its instructions.
_MKL_PATHS = {"7": {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}, "5": {"avx2"}}


def _threads_asked_for() -> int | None:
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
    """Paddle's MKL is several times slower on AMD unless it is told, before its first call, what to use."""
    description = set(_read("/proc/cpuinfo").split())
    if "AuthenticAMD" in description:
        for path, needs in _MKL_PATHS.items():
            if needs <= description:
                os.environ.setdefault("MKL_DEBUG_CPU_TYPE", path)


def lists_bf16() -> bool:
    """Whether the processor says that it has bf16 instructions. `choose_precision` tries them."""
    return "avx512_bf16" in _read("/proc/cpuinfo").split()


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    return min(cores, math.ceil(int(quota) / int(period))) if quota.isdecimal() else cores


def default_threads() -> int:
    """`OMP_NUM_THREADS` if the user set it, or else this rank's share of the cores."""
    if _ASKED_FOR:
        return _ASKED_FOR
    cores = usable_cores()
    if _read("/sys/devices/system/cpu/smt/active").strip() == "1" and cores == os.cpu_count() and cores > 2:
        cores //= 2  # two hyperthreads share one set of multipliers
    return max(1, cores // int(os.environ.get("PADDLE_LOCAL_SIZE", "1")))


def _read(path: str) -> str:
    try:
        with Path(path).open() as file:
            return file.read(8192)
    except OSError:
        return ""
