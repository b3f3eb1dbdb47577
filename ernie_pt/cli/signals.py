"""Turns SIGTERM into an ordinary exit, so that a command removes what it has half written."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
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
    """Takes the signal back at once from Paddle, whose import claims it for a crash dump in `init_glog`."""

    def __init__(self) -> None:
        self._claim: Callable[[str], None] | None = None

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        core: Any = sys.modules.get("paddle.base.core")
        if self._claim is None and name.startswith("paddle.base.") and hasattr(core, "init_glog"):
            self._claim, core.init_glog = core.init_glog, self._claim_and_return

    def _claim_and_return(self, program: str) -> None:
        assert self._claim
        self._claim(program)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _exit)
