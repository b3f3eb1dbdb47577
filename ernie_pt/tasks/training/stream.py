"""The stream of fine-tuning: each step is a batch of one task, the same for any number of ranks."""

import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from ernie_pt.tasks.batch import TaskBatch, make_batch
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.features import Feature
from ernie_pt.tasks.training.mixing import Mix, MixOptions, RowBatches
from propeller_data.protocol import Share, Step, Stream, StreamState, Traceable
from propeller_data.streams.numbered_rows import RowNumbers, own_batches
from propeller_data.tokens import TokenSpace
from propeller_data.versions import refuse_newer

STATE_VERSION = 1
_ROW_ORDER, _WORD_DROPOUT = 1, 2  # keep the random streams apart


@dataclass(frozen=True)
class SideTask:
    """A task that brings its own stream, such as masked words on shards."""

    stream: Stream
    examples: int
    """How many it has in one pass."""

    @property
    def fingerprint(self) -> str:
        return self.stream.fingerprint


class TaskStream:
    def __init__(
        self,
        tasks: Sequence[Dataset | SideTask],
        options: MixOptions,
        space: TokenSpace,
        *,
        batch_size: int,
        word_dropout: float,
        seed: int,
    ) -> None:
        self._tasks, self._space, self._seed = tasks, space, seed
        self._batch_size, self._word_dropout, self._binned = batch_size, word_dropout, options.bin_on
        self._batches = {
            number: RowBatches(task.features.longest_rows(), batch_size, options)
            for number, task in enumerate(tasks)
            if isinstance(task, Dataset)
        }
        self._passes: dict[int, tuple[int, list[RowNumbers]]] = {}
        sizes = [
            len(self._batches[number]) if isinstance(task, Dataset) else math.ceil(task.examples / batch_size)
            for number, task in enumerate(tasks)
        ]
        self._mix = Mix(sizes, options, seed)
        self.epoch_steps = self._mix.epoch_steps

    @property
    def fingerprint(self) -> str:
        return "; ".join(task.fingerprint for task in self._tasks)

    def steps_per_pass(self, global_batch: int) -> int:
        return self.epoch_steps

    def damaged_shards(self, state: StreamState) -> list[str]:
        return [
            shard
            for number, task in enumerate(self._tasks)
            if isinstance(task, SideTask)
            for shard in task.stream.damaged_shards(_part(state, number))
        ]

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        state = dict(state or {"version": STATE_VERSION, "steps": 0})
        refuse_newer("The saved place in the data", state.get("version"), STATE_VERSION)
        with ExitStack() as cleanup:
            side_steps = {
                number: cleanup.enter_context(closing(task.stream.open(share, _part(state, number) or None)))
                for number, task in enumerate(self._tasks)
                if isinstance(task, SideTask)
            }
            for epoch in count(state["steps"] // self.epoch_steps):
                for number, batch_number in self._mix.epoch(epoch)[state["steps"] % self.epoch_steps :]:
                    task = self._tasks[number]
                    if isinstance(task, Dataset):
                        rows = self._rows(number, batch_number)
                        batches = self._own_batches(task, rows, share, state["steps"])
                    else:
                        step = next(side_steps[number])
                        # After a resume the state has other ranks' keys too, which are now stale.
                        state = {
                            key: value for key, value in state.items() if not key.startswith(f"{number}/")
                        }
                        state |= {f"{number}/{key}": value for key, value in step.state.items()}
                        batches = step.batches
                    state = state | {"steps": state["steps"] + 1}
                    yield Step(batches, state)

    def origins(self, global_batch: int, state: StreamState | None) -> list[str]:
        epoch, done = divmod(state["steps"] if state else 0, self.epoch_steps)
        number, batch_number = self._mix.epoch(epoch)[done]
        task = self._tasks[number]
        if isinstance(task, Dataset):
            return [
                task.examples[task.features[row].example].place for row in self._rows(number, batch_number)
            ]
        own = _part(state or {}, number) or None
        return task.stream.origins(global_batch, own) if isinstance(task.stream, Traceable) else []

    def _rows(self, task: int, batch_number: int) -> RowNumbers:
        number, index = divmod(batch_number, len(self._batches[task]))
        if task not in self._passes or self._passes[task][0] != number:
            random = np.random.default_rng([self._seed, number, _ROW_ORDER, task])
            self._passes[task] = number, self._batches[task].one_pass(random)
        return self._passes[task][1][index]

    def _own_batches(self, task: Dataset, rows: RowNumbers, share: Share, step: int) -> list[TaskBatch]:
        """Collate this rank's micro-batches of `rows`. A short batch may leave it with none."""
        weight = len(rows) / self._batch_size if self._binned else 1.0

        def collate(own: RowNumbers) -> TaskBatch:
            features = [self._dropped(task.features[row], step, row) for row in own]
            return make_batch(task.task.name, features, weight)

        return list(own_batches(rows, share, collate))

    def _dropped(self, feature: Feature, step: int, row: int) -> Feature:
        if not self._word_dropout:
            return feature
        ids, space = feature.token_ids, self._space
        chances = np.random.default_rng([self._seed, step, _WORD_DROPOUT, row]).random(len(ids))
        dropped = (chances < self._word_dropout) & (ids != space.cls_id) & (ids != space.sep_id)
        return replace(feature, token_ids=np.where(dropped, np.int32(space.unk_id), ids))


def _part(state: StreamState, task: int) -> StreamState:
    prefix = f"{task}/"
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
