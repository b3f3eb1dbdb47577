"""Ends a rank that no longer meets the others. NCCL has no time limit, and would wait for ever."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import paddle

_PROGRAM = Path(__file__).with_name("watchdog_process.py")
_WORK_COUNTER = "ernie_pt/work"


class Watchdog:
    """Reports this rank's progress to a process that kills the rank when the reports stop.

    A thread could not do that for a rank that is stopped, or that hangs while it holds the interpreter.
    """

    def __init__(self) -> None:
        self._pipe: int | None = None
        self._in_meeting = False

    @contextmanager
    def watching(self, rank: int, minutes: float) -> Iterator[None]:
        """Allow `minutes` without progress inside the block; any time if that is 0."""
        if not minutes:
            yield
            return
        command = [sys.executable, "-I", "-S", _PROGRAM, os.getpid(), rank, 60 * minutes]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE) as process:
            assert process.stdin
            self._pipe = process.stdin.fileno()
            os.set_blocking(self._pipe, False)
            try:
                yield
            finally:
                self._pipe = None
                process.kill()

    def note_progress(self) -> None:
        if self._pipe is not None:
            with suppress(OSError):  # a run does not depend on its watchdog
                os.write(self._pipe, b".")

    @contextmanager
    def meeting(self) -> Iterator[None]:
        """Mark a wait for the other ranks, whose end is progress."""
        self._in_meeting = True
        try:
            yield
        finally:
            self._in_meeting = False
        self.note_progress()

    @contextmanager
    def patient(self) -> Iterator[None]:
        """Count it as progress, inside the block, that any rank is still at work between meetings."""
        if self._pipe is None:
            yield
            return
        done = threading.Event()
        thread = threading.Thread(target=self._follow_work, args=(done,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
        thread.join()

    def _follow_work(self, done: threading.Event) -> None:
        # Paddle's store is a channel beside the collectives, so it answers while they wait.
        store, seen = paddle.base.core.create_or_get_global_tcp_store(), None
        with suppress(RuntimeError, OSError, ValueError):  # the first rank, which serves it, has gone
            while not done.wait(1):
                count = store.add(_WORK_COUNTER, int(not self._in_meeting))
                if count != seen:
                    self.note_progress()
                seen = count


WATCHDOG = Watchdog()
"""There is one in a process, like the process group."""
