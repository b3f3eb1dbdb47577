"""Copies a run's records to TensorBoard and Weights & Biases.

Each board has a thread of its own, so that one which fails or hangs costs the run nothing.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from queue import SimpleQueue

from ernie_pt.runs.metrics import Metrics, read_metrics
from ernie_pt.runs.options import LoopOptions
from ernie_pt.train.logs.bookmark import CLOSE_SECONDS, Board
from ernie_pt.train.logs.tensorboard import EventFile
from ernie_pt.train.logs.wandb import WandbRun

logger = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 500


class Boards:
    def __init__(self, options: LoopOptions, step: int) -> None:
        """Open the boards on the leader, once metrics.jsonl ends at `step`, and send what each lacks."""
        openers: dict[str, Callable[[], Board]] = {}
        if options.tensorboard:
            openers["TensorBoard"] = lambda: EventFile(options.save_dir, step)
        if project := options.wandb:
            openers["Weights & Biases"] = lambda: WandbRun(options.save_dir, project, step)
        self._senders = [_Sender(name, opener) for name, opener in openers.items()]
        for record in read_metrics(options.save_dir) if openers else []:
            self.write(record)

    def write(self, record: Metrics) -> None:
        for sender in self._senders:
            if sender.is_alive():
                sender.queue.put(record)

    def close(self) -> None:
        for sender in self._senders:
            sender.queue.put(None)
        deadline = time.monotonic() + CLOSE_SECONDS
        for sender in self._senders:
            sender.join(max(deadline - time.monotonic(), 0))
            if sender.is_alive():
                logger.warning("%s may lack the last records. The same command sends them.", sender.name)


class _Sender(threading.Thread):
    def __init__(self, name: str, opener: Callable[[], Board]) -> None:
        super().__init__(name=name, daemon=True)
        self._opener = opener
        self.queue: SimpleQueue[Metrics | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        try:
            with closing(self._opener()) as board:
                while self._deliver(board):
                    pass
        except Exception as error:  # another's client may raise anything
            logger.warning(
                f"{self.name} failed ({type(error).__name__}: {error}). "
                "Training goes on without it, and the next start sends what it missed."
            )

    def _deliver(self, board: Board) -> bool:
        """Wait for a record, and write it with those behind it. Return False at the end of the run."""
        waiting = [self.queue.get()]
        waiting += [self.queue.get() for _ in range(min(self.queue.qsize(), _RECORDS_AT_ONCE))]
        if records := [record for record in waiting if record and board.bookmark.is_before(record)]:
            board.write(records)
        return None not in waiting
