"""A loader process: reads its sources and then window numbers, and answers with examples."""

import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress

from propeller_data.errors import InputError
from propeller_data.prefetch import STOP_SIGNALS


def serve() -> None:
    # A queue or a terminal signals every process of a job, and the trainer needs data until it has saved.
    for stop in STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=[os.getppid()], daemon=True).start()
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has gone
        sources = pickle.load(requests)
        while True:
            corpus, window = pickle.load(requests)
            try:
                reply = sources[corpus].examples(window)
            except (InputError, OSError) as error:
                reply = error
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
    os._exit(0)  # a normal exit would flush the broken pipe again


def _exit_with(parent: int) -> None:
    """The pipes close with the parent, but not if a fork of it still holds them."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
