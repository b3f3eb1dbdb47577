"""Notices that a run should save and stop, without interrupting the step in hand. No Paddle."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class StopWatch:
    def __init__(self, minutes: float | None) -> None:
        self.signal: int | None = None
        self._deadline = None if minutes is None else time.monotonic() + 60 * minutes
        # SIGKILL or SIGHUP to the launcher leaves its workers running, so they watch for its end.
        self._launcher = os.getppid() if "PADDLE_LOCAL_SIZE" in os.environ else None

    def is_due(self) -> bool:
        out_of_time = self._deadline is not None and time.monotonic() >= self._deadline
        return out_of_time or self.signal is not None or self._launcher not in (None, os.getppid())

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
