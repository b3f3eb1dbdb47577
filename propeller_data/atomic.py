"""Atomic writes: a file is written aside and renamed, so a reader never sees part of one."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PARTIAL_SUFFIX = ".partial"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path at which to make a file or folder, which becomes `path` if the block succeeds.

    A file replaces an existing file; a folder replaces only an empty folder.
    """
    path = Path(os.path.abspath(path))
    scratch = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with naming(path):
            yield scratch
            for made in [*scratch.rglob("*"), scratch] if scratch.is_dir() else [scratch]:
                _flush(made)
            os.replace(scratch, path)
            _flush(path.parent)
    except OSError as error:
        if str(error.filename).startswith(str(scratch)):  # the user has never heard of the scratch name
            error.filename = str(path) + str(error.filename).removeprefix(str(scratch))
        raise
    finally:
        remove(scratch)


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Put `path` in the error of a full disk, which has none when it comes from an open file."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and not error.filename:
            error.filename = str(path)
        raise


def remove_stale(path: Path) -> None:
    """Delete the scratch copies of `path` that killed processes left. It sees only this machine's."""
    scratch_name = re.compile(rf"\.{re.escape(path.name)}\.(\d{{1,9}}){re.escape(PARTIAL_SUFFIX)}")
    with suppress(OSError):
        for name in os.listdir(path.parent):
            # In a container, each run may have the same id.
            if (match := scratch_name.fullmatch(name)) and (
                int(match[1]) == os.getpid() or not psutil.pid_exists(int(match[1]))
            ):
                remove(path.with_name(name))


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    """Wait until a file's or folder's contents are on the disk."""
    if os.name == "nt":  # Windows cannot sync a folder or a read-only handle
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
