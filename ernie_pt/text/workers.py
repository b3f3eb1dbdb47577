"""An ordered map over worker processes.

They are fresh interpreters, so the caller needs no main guard and may have started threads, as Paddle does.
A worker ends when its input closes, also if the caller was killed.
"""

import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from ernie_pt.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def map_in_order(function: Callable[[T], R], items: Iterable[T], processes: int) -> Generator[R, None, None]:
    """`function` is pickled once for each process. Only a few items are ever in flight."""
    items = iter(items)
    first = list(itertools.islice(items, 3))
    if processes == 1 or len(first) < 3:
        yield from map(function, itertools.chain(first, items))
        return
    setup = pickle.dumps(function)
    started: list[_Worker] = []
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    def call(item: T) -> R:
        worker = idle.get()
        try:
            return worker.call(item)
        finally:
            idle.put(worker)

    pending: deque[Future[R]] = deque()
    threads = ThreadPoolExecutor(processes)
    try:
        for item in itertools.chain(first, items):
            if len(started) < processes:
                started.append(_Worker(setup))
                idle.put(started[-1])
            pending.append(threads.submit(call, item))
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for worker in started:
            worker.process.kill()
        threads.shutdown(cancel_futures=True)
        for worker in started:
            with suppress(BrokenPipeError):
                worker.process.communicate()


class _Worker:
    def __init__(self, setup: bytes) -> None:
        self._unsent = setup
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is the caller's to handle
        )

    def call(self, item: object) -> Any:
        try:
            self.process.stdin.write(self._unsent + pickle.dumps(item))
            self.process.stdin.flush()
            self._unsent = b""
            result = pickle.load(self.process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise ChildProcessError(
                f"a worker process ended with status {self.process.wait()}. "
                "If memory ran out, lower --num_workers."
            ) from None
        if isinstance(result, InputError):
            raise result
        return result


def serve() -> None:
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when the caller is gone
    with suppress(EOFError, pickle.UnpicklingError):
        function = pickle.load(sys.stdin.buffer)
        while True:
            item = pickle.load(sys.stdin.buffer)
            try:
                result = function(item)
            except InputError as error:
                result = error
            sys.stdout.buffer.write(pickle.dumps(result))
            sys.stdout.buffer.flush()
