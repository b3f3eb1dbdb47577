"""Turns SIGTERM into an ordinary exit, so that a command removes what it has half written."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """Raise SystemExit at SIGTERM inside the block, even if the block imports Paddle."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before, watcher = signal.signal(signal.SIGTERM, _exit), _PaddleImports()
    sys.meta_path.insert(0, watcher)
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _exit(number: int, frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


class _PaddleImports:
    """Takes the signal back from Paddle, which claims it for a crash dump early in its long import."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name.startswith("paddle.") and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _exit)
