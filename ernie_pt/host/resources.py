"""How much memory and disk a process has used, and has left."""

import errno
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def peak_bytes() -> int:
    """Measure the most resident memory that this process has had."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # where getrusage starts from the peak of the parent
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def children_bytes() -> int:
    """Measure the resident memory of all this process's descendants."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it has just ended
            total += child.memory_info().rss
    return total


def nearest_folder(folder: Path) -> Path:
    """Find the nearest path that exists: `folder`, or the one in which it would be made."""
    return next(place for place in (folder.absolute(), *folder.absolute().parents) if place.exists())


def free_disk_bytes(folder: Path) -> int:
    """Measure the free space where `folder` is or would be. Raise `OSError` if it is not writable."""
    nearest = nearest_folder(folder)
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        code = errno.EACCES if nearest.is_dir() else errno.ENOTDIR
        raise OSError(code, os.strerror(code), str(nearest))
    return shutil.disk_usage(nearest).free


def in_bytes(count: float) -> str:
    """Format a size in MB or GB."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.{0 if count >= 1e7 else 1}f} MB"
