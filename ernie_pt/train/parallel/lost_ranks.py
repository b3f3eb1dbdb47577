"""Ends a rank with a message when another has died or hangs."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LAUNCHER_POLL_SECONDS = 2.5
"""A survivor waits this long, because the launcher reports only the first rank that it finds dead."""


@contextmanager
def reporting_lost_ranks(rank: int) -> Iterator[None]:
    message = (
        f"rank {rank} has lost another rank, which has died or has not answered for 30 s. "
        "The launcher of that rank's node shows a dead one's exit code and log. "
        "The same command resumes from the last checkpoint."
    )
    try:
        with _instead_of_aborting(message):
            yield
    except RuntimeError as error:
        if "gloo/transport" not in str(error):
            raise
        time.sleep(_LAUNCHER_POLL_SECONDS)
        raise ConnectionError(message) from error


@contextmanager
def _instead_of_aborting(message: str) -> Iterator[None]:
    """Print `message` and exit if gloo throws in a backward pass, where C++ would abort the process."""
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:  # not Linux
        yield
        return
    handler_type = ctypes.CFUNCTYPE(None)
    set_terminate = runtime["_ZSt13set_terminatePFvvE"]
    set_terminate.argtypes, set_terminate.restype = [handler_type], handler_type
    thrown_type = runtime["__cxa_current_exception_type"]
    thrown_type.restype = ctypes.POINTER(ctypes.c_char_p)  # a type_info: its vtable, then its name

    @handler_type
    def terminate() -> None:
        thrown = thrown_type()
        if not thrown or b"gloo" not in thrown[1]:
            usual()
        try:
            print(f"error: {message}", file=sys.stderr, flush=True)
            time.sleep(_LAUNCHER_POLL_SECONDS)
        finally:
            os._exit(1)

    usual = set_terminate(terminate)
    try:
        yield
    finally:
        set_terminate(usual)
