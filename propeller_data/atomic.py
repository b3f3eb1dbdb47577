"""Atomic writes: a file is written aside and renamed, so a reader never sees part of one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path at which to make a file or folder, which becomes `path` if the block succeeds.

    A file replaces an existing file; a folder replaces only an empty folder.
    """
    path = Path(os.path.abspath(path))
    scratch = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        for made in [*scratch.rglob("*"), scratch] if scratch.is_dir() else [scratch]:
            _flush(made)
        os.replace(scratch, path)
        _flush(path.parent)
    finally:
        remove(scratch)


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
