"""A stream over a finite data set whose rows have numbers, epoch after epoch. No Paddle."""

import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from propeller_data.errors import InputError
from propeller_data.protocol import Share, Step, StreamState

RowNumbers = NDArray[np.int64]
EpochPlan = Callable[[np.random.Generator], Sequence[RowNumbers]]
"""One epoch's global batches, in order, drawn from the given generator and from nothing else.

Batches may differ in size, and rows may repeat or be left out. To mix tasks, number their rows end to end.
"""
Collate = Callable[[RowNumbers], Any]
"""The micro-batch of some rows. There is at least one, and all come from the same batch of the plan."""


def cut(rows: RowNumbers, size: int) -> list[RowNumbers]:
    """In order, so only the last piece may be short. No rows give no pieces."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def shuffled(rows: int, global_batch: int) -> EpochPlan:
    """Every row once, in a new order each epoch."""
    return lambda random: cut(random.permutation(rows), global_batch)


def own_batches(rows: RowNumbers, share: Share, collate: Collate) -> Iterator[Any]:
    """A rank's micro-batches of `rows`: none, if there are too few to go round."""
    return map(collate, cut(rows[share.rank :: share.ranks], share.micro_batch))


@dataclass(frozen=True, kw_only=True)
class RowStream:
    """The plan, not `Share.global_batch`, sizes the steps, so they are the same for any number of ranks.

    A rank may get no batch in a step, so its stage must not set `uses_every_parameter`.
    """

    plan: EpochPlan
    collate: Collate
    seed: int
    fingerprint: str
    batches_per_step: int = 1
    """Batches of the plan in one update. A step never reaches into the next epoch."""

    def epoch_steps(self, epochs: int) -> list[int]:
        """The number of steps in each of the first `epochs` epochs."""
        return [math.ceil(len(self._batches(epoch)) / self.batches_per_step) for epoch in range(epochs)]

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        """A state is an epoch, from 0, and the number of its batches that are done."""
        first_epoch, done = (state["epoch"], state["batch"]) if state else (0, 0)
        for epoch in itertools.count(first_epoch):
            batches = self._batches(epoch)
            while group := batches[done : done + self.batches_per_step]:
                done += len(group)
                own = [batch for rows in group for batch in own_batches(rows, share, self.collate)]
                yield Step(own, {"epoch": epoch, "batch": done})
            done = 0

    def _batches(self, epoch: int) -> list[RowNumbers]:
        batches = list(self.plan(np.random.default_rng([self.seed, epoch])))
        if not batches:
            raise InputError("There are no rows to train on.")
        return batches
