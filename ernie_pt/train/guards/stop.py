"""Notices that a run should save and stop, without interrupting the step in hand."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import psutil

from ernie_pt.errors import InputError

_PR_SET_PDEATHSIG = 1


class StopRequest:
    """Notes a signal, the time limit or the end of the launcher."""

    def __init__(self, minutes: float | None) -> None:
        self.signal: int | None = None
        self._deadline = None if minutes is None else time.monotonic() + 60 * minutes
        # SIGKILL or SIGHUP to the launcher leaves its workers running, so they watch for its end.
        self._launcher = os.getppid() if "PADDLE_LOCAL_SIZE" in os.environ else None

    def is_due(self) -> bool:
        out_of_time = self._deadline is not None and time.monotonic() >= self._deadline
        return out_of_time or self.signal is not None or self._launcher not in (None, os.getppid())

    @contextmanager
    def ending_with_launcher(self) -> Iterator[None]:
        """Die with the launcher inside the block, and not wait 15 minutes for a rank that never starts."""
        if sys.platform != "linux" or not _is_launchers_child():
            yield
            return
        prctl = ctypes.CDLL(None).prctl  # Paddle holds the interpreter while it waits, so no thread can watch
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        try:
            if not _parent_is_python():
                raise InputError("The launcher ended before training began. Run the same command again.")
            yield
        finally:
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(0))

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if on_main_thread else ()
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C means now. The launcher repeats SIGTERM by itself, so that one does not.
        if number == self.signal == signal.SIGINT and self._launcher is None:
            raise KeyboardInterrupt
        self.signal = number


def _is_launchers_child() -> bool:
    """Recognise a child of Paddle's launcher, which sets this variable and gives each a session."""
    return "PADDLE_BACKUP_ENV_PATH" in os.environ and os.getsid(0) == os.getpid()


def _parent_is_python() -> bool:
    """Tell whether the parent is a Python process, which it is not once init has adopted this one."""
    try:
        return "python" in os.path.basename(psutil.Process(os.getppid()).exe())
    except psutil.Error:  # another user's
        return False
