"""Builds windows ahead of need, in worker processes."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import partial

from propeller_data.examples.assemble import Examples, ExampleSource
from propeller_data.workers import WorkerPool

WindowKey = tuple[int, int]
"""The number of a corpus, and of one of its windows."""
PATIENCE_SECONDS = 600
"""The longest wait for a window. It is counted a second at a time, so a suspended job does not use it up."""


class Prefetcher:
    """Builds the windows that were ordered in advance. With no workers, it builds each when it is taken."""

    def __init__(self, sources: Sequence[ExampleSource]) -> None:
        self._build = partial(_examples, sources)
        self._pool: WorkerPool[WindowKey, Examples] | None = None
        self._ordered: dict[WindowKey, Future[Examples]] = {}

    def start(self, workers: int) -> None:
        """Start this many loader processes."""
        if workers:
            remedy = "With --num_workers 0 the trainer loads its own data."
            self._pool = WorkerPool(self._build, workers, "loader", remedy)
            for _ in range(workers):
                self._pool.add_worker()

    def order(self, key: WindowKey) -> None:
        """Have a loader build a window that will be taken later."""
        if self._pool and key not in self._ordered:
            self._ordered[key] = self._pool.submit(key)

    def take(self, key: WindowKey) -> Examples:
        """Wait for a window's examples, and hand them over."""
        if not self._pool:
            return self._build(key)
        self.order(key)
        ordered = self._ordered.pop(key)
        if not any(wait([ordered], timeout=1).done for _ in range(PATIENCE_SECONDS)):
            raise ChildProcessError(
                f"a loader process has given no data for {PATIENCE_SECONDS} s. Check the shards' disk."
            )
        return ordered.result()

    def check(self) -> None:
        """Raise if a loader has died."""
        if self._pool:
            self._pool.check()

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def _examples(sources: Sequence[ExampleSource], key: WindowKey) -> Examples:
    return sources[key[0]].examples(key[1])
