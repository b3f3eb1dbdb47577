"""Calls one function in worker processes, for the loader and for the builder.

A worker is a fresh interpreter. A fork would copy a parent that has Paddle's and gloo's threads, and
`multiprocessing`'s spawn would run the user's main script again. Each worker has pipes of its own: loky's
workers share one, and its pool hangs if a worker is killed halfway through a result.
"""

import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, Generic, NoReturn, TypeVar

from propeller_data.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def map_in_order(function: Callable[[T], R], items: Iterable[T], processes: int) -> Generator[R, None, None]:
    """Yield `function` of each item, in order, with only a few items in flight."""
    items = iter(items)
    first = list(itertools.islice(items, 3))
    if processes == 1 or len(first) < 3:
        yield from map(function, itertools.chain(first, items))
        return
    pending: deque[Future[R]] = deque()
    remedy = "A lower --num_workers needs less memory."
    with closing(WorkerPool(function, processes, "worker", remedy)) as pool:
        for item in itertools.chain(first, items):
            pending.append(pool.submit(item))
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class WorkerPool(Generic[T, R]):
    """Processes that each call `function`, which is pickled once.

    They ignore SIGINT and SIGTERM, and end with their parent. `kind` and `remedy` go into the message about
    one that has died.
    """

    def __init__(self, function: Callable[[T], R], processes: int, kind: str, remedy: str) -> None:
        self._setup, self._processes = pickle.dumps(function), processes
        self._kind, self._remedy = kind, remedy
        self._workers: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[tuple[subprocess.Popen[bytes], bytes]] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(processes, kind)

    def add_worker(self) -> None:
        """Start one more worker, unless the pool is full."""
        if len(self._workers) < self._processes:
            command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
            with _stop_signals_held():
                worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _ONE_THREAD)
                self._workers.append(worker)
            self._idle.put((worker, self._setup))

    def submit(self, item: T) -> Future[R]:
        """Queue an item for the next idle worker."""
        self.add_worker()
        return self._threads.submit(self._call, item)

    def check(self) -> None:
        """Raise if a worker has died, even if it will not be needed for a while."""
        for worker in self._workers:
            if worker.poll() is not None:
                self._report_death(worker)

    def close(self) -> None:
        """Kill the workers and drop the queued items."""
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
    """Run a worker: read the function from standard input, then answer each item that follows."""
    # Schedulers and terminals signal every process of a job, and a trainer needs data until it has saved.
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
    """Exit once the parent has gone. Its pipes would stay open if a fork of it still held them."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


@contextmanager
def _stop_signals_held() -> Iterator[None]:
    """Block the stop signals. A child inherits the block, which protects it until it can ignore them."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
