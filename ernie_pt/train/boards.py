"""Copies a run's records to TensorBoard and Weights & Biases. No Paddle.

Each board has a thread of its own, so that one which fails or hangs costs the run nothing.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from itertools import chain
from queue import SimpleQueue
from typing import Protocol

from ernie_pt.train.options import LoopOptions
from ernie_pt.train.sinks import Record, read_metrics

logger = logging.getLogger(__name__)

CLOSE_SECONDS = 20.0  # the launcher kills after 30


class Board(Protocol):
    def lacks(self, record: Record) -> bool:
        """Whether the board has yet to be given this record of the run."""

    def write(self, record: Record) -> None: ...

    def close(self) -> None: ...


class Boards:
    def __init__(self, options: LoopOptions, step: int) -> None:
        """Made on the leader, once metrics.jsonl ends at `step`."""
        openers: dict[str, Callable[[], Board]] = {}
        if options.tensorboard:
            from ernie_pt.train.tensorboard import EventFile

            openers["TensorBoard"] = lambda: EventFile(options.save_dir, step)
        if options.wandb:
            from ernie_pt.train.wandb import WandbRun

            openers["Weights & Biases"] = lambda: WandbRun(options.save_dir, str(options.wandb), step)
        history = read_metrics(options.save_dir) if openers else []
        self._couriers = [_Courier(name, opener, history) for name, opener in openers.items()]

    def write(self, record: Record) -> None:
        for courier in self._couriers:
            if courier.is_alive():
                courier.queue.put(record)

    def close(self) -> None:
        for courier in self._couriers:
            courier.queue.put(None)
        deadline = time.monotonic() + CLOSE_SECONDS
        for courier in self._couriers:
            courier.join(max(deadline - time.monotonic(), 0))
            if courier.is_alive():
                logger.warning(
                    "%s has not taken the last records. The same command sends them.", courier.name
                )


class _Courier(threading.Thread):
    def __init__(self, name: str, opener: Callable[[], Board], history: list[Record]) -> None:
        super().__init__(name=name, daemon=True)
        self._opener, self._history = opener, history
        self.queue: SimpleQueue[Record | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        try:
            with closing(self._opener()) as board:
                for record in filter(board.lacks, chain(self._history, iter(self.queue.get, None))):
                    board.write(record)
        except Exception as error:  # another's client may raise anything
            logger.warning(
                "%s failed (%s: %s). Training goes on without it, and the next start sends what it missed.",
                self.name,
                type(error).__name__,
                error,
            )
