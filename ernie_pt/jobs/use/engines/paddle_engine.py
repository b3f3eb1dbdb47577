"""Runs a model's own network."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.host.cpu import default_threads
from ernie_pt.jobs.common.predictions import batch_outputs
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.engines.base import Engine, Ids
from ernie_pt.kernels.backend import choose_backend
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.model.pooling import States
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.types.base import Logits

_IN_USE = threading.RLock()
"""A process has one set of active operators, so its engines take turns."""


class PaddleEngine(Engine):
    def __init__(
        self,
        model: TrainedModel,
        heads: Mapping[str, TaskHead],
        precision: str | None,
        fused_ops: bool,
        threads: int | None,
    ) -> None:
        with _IN_USE:
            self._network = model.network
            self._tasks = MultiTaskModel(self._network, heads)
            self._tasks.eval()
            self._backend = choose_backend(precision, fused_ops, [self._tasks]).for_fixed_weights()
        self._usual_threads = default_threads()
        self._threads = threads or self._usual_threads

    @contextmanager
    def running(self) -> Iterator[None]:
        with _IN_USE, self._backend.inference():
            paddle.base.core.set_num_threads(self._threads)  # OpenMP keeps the number by calling thread
            try:
                yield
            finally:
                paddle.base.core.set_num_threads(self._usual_threads)

    def states(self, rows: list[Ids], only_first: bool = False) -> list[States]:
        embedded, layout = self._embed(rows)
        if only_first:
            return list(self._network.encode_embedded(embedded, layout, layout.starts).numpy()[:, None])
        return np.split(self._network.encode_embedded(embedded, layout).numpy(), layout.starts[1:])

    def pooled(self, rows: list[Ids]) -> States:
        return np.array(self._network.pool(self._network.summaries(*self._embed(rows))), np.float32)

    def word_logits(self, row: Ids, places: Ids) -> Logits:
        states = self._network.encode_embedded(*self._embed([row]), places)
        return self._network.word_logits(states).astype("float32").numpy()

    def head_outputs(self, batch: TaskBatch) -> Logits:
        return batch_outputs(self._tasks, batch)

    def warm_up(self, row: Ids) -> None:
        with self.running():
            self.states([row])

    def _embed(self, rows: list[Ids]) -> tuple[Tensor, Sequences]:
        ids, layout = np.concatenate(rows), Sequences([len(row) for row in rows])
        return self._network.embed(ids, np.zeros_like(ids), layout.positions), layout
