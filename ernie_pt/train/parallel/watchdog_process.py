"""The program that kills its parent, a rank, once standard input has been silent for too long.

It imports only the standard library, so that it starts at once and stays small.
"""

import os
import signal
import sys
import time
from contextlib import suppress

_GRACE_SECONDS = 2  # in which every rank's watchdog gives its cause, before the first death ends them all


def watch(pid: int, rank: int, seconds: float) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the rank goes on to save, and may hang in that
        signal.signal(number, signal.SIG_IGN)
    os.set_blocking(0, False)
    silence = 0
    while silence < seconds:  # counted a second at a time, so that a suspended job does not use it up
        time.sleep(1)
        if os.getppid() != pid:
            return
        try:
            os.read(0, 1 << 20)
            silence = 0
        except BlockingIOError:
            silence += 1
    with suppress(OSError):
        print(
            f"error: rank {rank} has not met the other ranks for {seconds:g} s (--watchdog_minutes), so the "
            f"watchdog ends it. {_cause(pid)} The same command resumes from the last checkpoint.",
            file=sys.stderr,
            flush=True,
        )
    time.sleep(_GRACE_SECONDS)
    if os.getppid() == pid:
        os.kill(pid, signal.SIGKILL)


def _cause(pid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        if stat.read().rpartition(b")")[2].split()[0] == b"T":
            return "This rank was stopped by a signal."
    return "A rank or its node has died or hangs, or the network has failed."


if __name__ == "__main__":
    watch(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
