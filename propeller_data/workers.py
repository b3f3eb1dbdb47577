"""Calls one function in worker processes, for the loader and for the builder.

A worker is a fresh interpreter. A fork would copy a parent that has Paddle's and gloo's threads, and
`multiprocessing`'s spawn would run the user's main script again.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Generic, NoReturn, TypeVar

from propeller_data.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class WorkerPool(Generic[T, R]):
    def __init__(self, function: Callable[[T], R], processes: int, kind: str, remedy: str) -> None:
        """`function` is pickled once. `kind` and `remedy` go into the message about a dead worker."""
        self._setup, self._processes = pickle.dumps(function), processes
        self._kind, self._remedy = kind, remedy
        self._workers: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[tuple[subprocess.Popen[bytes], bytes]] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(processes, kind)

    def add_worker(self) -> None:
        """Unless there are enough."""
        if len(self._workers) < self._processes:
            command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
            with _stop_signals_held():
                worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _ONE_THREAD)
                self._workers.append(worker)
            self._idle.put((worker, self._setup))

    def submit(self, item: T) -> Future[R]:
        self.add_worker()
        return self._threads.submit(self._call, item)

    def check(self) -> None:
        """Raise if a worker has died, even if it will not be needed for a while."""
        for worker in self._workers:
            if worker.poll() is not None:
                self._report_death(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            with suppress(BrokenPipeError), worker:  # closes its pipes
                worker.wait()

    def _call(self, item: T) -> R:
        worker, unsent = self._idle.get()
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(unsent + pickle.dumps(item))
            worker.stdin.flush()
            reply = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._report_death(worker)
        finally:
            self._idle.put((worker, b""))
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _report_death(self, worker: subprocess.Popen[bytes]) -> NoReturn:
        try:
            code = worker.wait(timeout=5)
        except subprocess.TimeoutExpired:
            cause = "sent something other than its result"
        else:
            cause = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            if cause.endswith("SIGKILL"):
                cause += ", perhaps for lack of memory"
        raise ChildProcessError(f"{self._kind} process {worker.pid} {cause}. {self._remedy}") from None


def serve() -> None:
    """The worker's side: reads the function and then items, and answers each."""
    # A queue or a terminal signals every process of a job, and a trainer needs data until it has saved.
    for stop in _STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=[os.getppid()], daemon=True).start()
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the parent has gone
        function = pickle.load(requests)
        while True:
            item = pickle.load(requests)
            try:
                reply: Any = function(item)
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


@contextmanager
def _stop_signals_held() -> Iterator[None]:
    """A child inherits the block, which protects it until it can ignore these signals."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
