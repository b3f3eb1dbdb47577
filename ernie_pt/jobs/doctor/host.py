"""The checks that need no Paddle."""

import os
import platform
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
from filelock import FileLock

from ernie_pt.host import paddle_build
from ernie_pt.host.cpu import usable_cores
from ernie_pt.host.resources import free_disk_bytes, in_bytes, nearest_folder
from ernie_pt.jobs.doctor.finding import Finding
from propeller_data.atomic import atomic_path
from propeller_data.shards.scan import cache_folder

_PROBE_BYTES = 32 << 20
_ROOM_FOR_BASE = 6e9  # three checkpoints of 110M weights and their moments, and the model's own files
_SLOW_DISK = 50e6  # bytes a second; below it, such a checkpoint outlasts the launcher's 30 s of grace


def machine() -> Finding:
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    memory = in_bytes(psutil.virtual_memory().available)
    return Finding("machine", "ok", f"{system}; usable cores: {usable_cores()}; free memory: {memory}")


def paddle_install() -> Finding:
    builds, remedy = paddle_build.installed(), f"Run: {paddle_build.install_command()}"
    if find_spec("paddle") is None:
        return Finding("Paddle", "failed", "not installed; only the data commands and reports work", remedy)
    if fault := paddle_build.fault(builds):
        is_broken = len(builds) > 1 or paddle_build.is_too_old(builds)
        return Finding("Paddle", "failed" if is_broken else "warning", fault, remedy)
    return Finding("Paddle", "ok", paddle_build.describe(builds) or "not installed by pip")


def disk(folder: Path) -> Finding:
    try:
        free, speed = free_disk_bytes(folder), _write_speed(nearest_folder(folder))
    except (OSError, NotImplementedError) as error:
        remedy = "Choose a --save_dir where you can write, lock and rename files, or make room there."
        return Finding("disk", "failed", f"{folder}: {getattr(error, 'strerror', None) or error}", remedy)
    text = f"{os.path.abspath(folder)}: {in_bytes(free)} free; writes {in_bytes(speed)}/s, locks and renames"
    if free < _ROOM_FOR_BASE:
        remedy = "A base-size run needs about 6 GB. Make room, or see what yours needs with --dry_run."
        return Finding("disk", "warning", text, remedy)
    if speed < _SLOW_DISK:
        remedy = (
            "A large model's last save may outlast the grace after SIGTERM. Use a faster disk, or --max_time."
        )
        return Finding("disk", "warning", text, remedy)
    return Finding("disk", "ok", text)


def _write_speed(folder: Path) -> float:
    """Lock, write and rename a file as a save does, and return the bytes a second."""
    content = os.urandom(_PROBE_BYTES)  # zeros would flatter a disk that compresses
    with (
        tempfile.TemporaryDirectory(prefix=".ernie-pt-doctor-", dir=folder) as scratch,
        FileLock(Path(scratch) / "lock", timeout=1),
    ):
        began = time.perf_counter()
        with atomic_path(Path(scratch) / "probe") as file:
            file.write_bytes(content)
        return len(content) / (time.perf_counter() - began)


def cache() -> Finding:
    folder = cache_folder()
    try:
        return Finding("cache", "ok", f"{folder}: {in_bytes(free_disk_bytes(folder))} free")
    except OSError as error:
        return Finding(
            "cache", "warning", f"{folder}: {error.strerror}", "Set ERNIE_PT_CACHE to a folder of yours."
        )
