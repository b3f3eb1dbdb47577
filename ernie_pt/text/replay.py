"""Lets a pipe be read more than once, by keeping what has been read of it."""

import io
import weakref
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.lines import open_stored

_MEMORY_BYTES = 1 << 24


class Replay:
    """A pipe and a copy of its start. Several passes over them may be under way at once."""

    def __init__(self, path: str | Path) -> None:
        self._path, self._stack = path, ExitStack()
        weakref.finalize(self, self._stack.close)
        self._copy = self._stack.enter_context(SpooledTemporaryFile(_MEMORY_BYTES))  # noqa: SIM115
        self._pipe: Any = None
        self._kept = self._taken = 0
        self._ended = False

    def open(self, keep: bool) -> io.RawIOBase:
        """Start a pass. One that does not `keep` what it takes from the pipe must be the last."""
        if self._pipe is None:
            self._pipe = self._stack.enter_context(open_stored(self._path))
        return _Pass(self, keep)

    def read(self, position: int, size: int, keep: bool) -> bytes:
        """Give `size` bytes from `position` on; fewer only at the end."""
        self._copy.seek(min(position, self._kept))
        block = self._copy.read(size)
        if len(block) < size and position + len(block) < self._taken:
            raise RuntimeError(f"{self._path} was read again after its last pass.")
        if len(block) < size and not self._ended:
            fresh = self._pipe.read(size - len(block))
            block += fresh
            self._taken += len(fresh)
            self._ended = len(block) < size  # a terminal would wait for a second Ctrl-D
            if keep:
                self._keep(fresh)
        return block

    def _keep(self, block: bytes) -> None:
        try:
            self._kept += self._copy.write(block)
        except OSError as error:
            raise InputError(
                f"{gettempdir()}: {error.strerror}. A pipe is copied there: give a file, or set TMPDIR."
            ) from None


class _Pass(io.RawIOBase):
    def __init__(self, replay: Replay, keep: bool) -> None:
        self._replay, self._keep, self._position = replay, keep, 0

    def readinto(self, buffer: Any) -> int:
        block = self._replay.read(self._position, len(buffer), self._keep)
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)
