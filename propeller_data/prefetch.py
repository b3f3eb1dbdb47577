"""Builds windows ahead of need, in worker processes.

A worker is a fresh interpreter. A fork would copy a parent that has Paddle's and gloo's threads, and
`multiprocessing`'s spawn would run the user's main script again.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn, cast

from propeller_data.examples import Examples, ExampleSource

WindowKey = tuple[int, int]
"""The number of a corpus, and of one of its windows."""
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PATIENCE_SECONDS = 600
"""A window takes some 30 ms. Counted a second at a time, so that a suspended job does not use it up."""
_START_WORKER = "import sys; sys.path[:] = sys.argv[1:]; from propeller_data.worker import serve; serve()"


class Prefetcher:
    """With no workers, a window is built when it is taken."""

    def __init__(self, sources: Sequence[ExampleSource]) -> None:
        self._sources = sources
        self._workers: list[_Worker] = []
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._threads: ThreadPoolExecutor | None = None
        self._ordered: dict[WindowKey, Future[Examples]] = {}

    def start(self, workers: int) -> None:
        for _ in range(workers):
            with _stop_signals_held():
                self._workers.append(_Worker(self._sources))
            self._idle.put(self._workers[-1])
        if workers:
            self._threads = ThreadPoolExecutor(workers, "loader")

    def order(self, key: WindowKey) -> None:
        if self._threads and key not in self._ordered:
            self._ordered[key] = self._threads.submit(self._fetch, key)

    def take(self, key: WindowKey) -> Examples:
        if not self._threads:
            return self._sources[key[0]].examples(key[1])
        self.order(key)
        ordered = self._ordered.pop(key)
        if not any(wait([ordered], timeout=1).done for _ in range(PATIENCE_SECONDS)):
            raise ChildProcessError(
                f"a loader process has given no data for {PATIENCE_SECONDS} s. Check the shards' disk."
            )
        return ordered.result()

    def check(self) -> None:
        """Raise if a worker has died, even if its windows will not be needed for a while."""
        for worker in self._workers:
            if worker.process.poll() is not None:
                worker.report_death()

    def close(self) -> None:
        for worker in self._workers:
            worker.process.kill()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            with suppress(BrokenPipeError), worker.process:  # closes its pipes
                worker.process.wait()

    def _fetch(self, key: WindowKey) -> Examples:
        worker = self._idle.get()
        try:
            return worker.build(key)
        finally:
            self._idle.put(worker)


class _Worker:
    def __init__(self, sources: Sequence[ExampleSource]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START_WORKER, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        self._unsent: list[Any] = [sources]

    def build(self, key: WindowKey) -> Examples:
        requests, replies = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)
        messages, self._unsent = [*self._unsent, key], []
        try:
            for message in messages:
                pickle.dump(message, requests)
            requests.flush()
            reply = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.report_death()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def report_death(self) -> NoReturn:
        try:
            code = self.process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            cause = "sent something other than examples"
        else:
            cause = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            if cause.endswith("SIGKILL"):
                cause += ", perhaps for lack of memory"
        raise ChildProcessError(
            f"loader process {self.process.pid} {cause}. With --num_workers 0 the trainer loads its own data."
        ) from None


@contextmanager
def _stop_signals_held() -> Iterator[None]:
    """A child inherits the block, which protects it until it can ignore these signals."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
