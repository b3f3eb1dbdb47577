"""An ordered map over worker processes."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import closing

from propeller_data.workers import R, T, WorkerPool


def map_in_order(function: Callable[[T], R], items: Iterable[T], processes: int) -> Generator[R, None, None]:
    """Only a few items are ever in flight."""
    items = iter(items)
    first = list(itertools.islice(items, 3))
    if processes == 1 or len(first) < 3:
        yield from map(function, itertools.chain(first, items))
        return
    pending: deque[Future[R]] = deque()
    with closing(
        WorkerPool(function, processes, "worker", "A lower --num_workers needs less memory.")
    ) as pool:
        for item in itertools.chain(first, items):
            pending.append(pool.submit(item))
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
