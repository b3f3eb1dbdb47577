"""A stream over a finite data set whose rows have numbers, epoch after epoch."""

import itertools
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
    """Split `rows` in order, so that only the last piece may be short. No rows give no pieces."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def shuffled(rows: int, global_batch: int) -> EpochPlan:
    """Make a plan that takes every row once, in a new order each epoch."""
    return lambda random: cut(random.permutation(rows), global_batch)


def own_batches(rows: RowNumbers, share: Share, collate: Collate) -> Iterator[Any]:
    """Collate a rank's micro-batches of `rows`: none, if there are too few to go round."""
    return map(collate, cut(rows[share.rank :: share.ranks], share.micro_batch))


@dataclass(frozen=True, kw_only=True)
class RowStream:
    """Streams the batches of a plan, which are the same for any number of ranks.

    A rank may get no batch in a step, so its stage must not set `uses_every_parameter`.
    """

    plan: EpochPlan
    collate: Collate
    seed: int
    fingerprint: str

    def steps_per_pass(self, global_batch: int) -> int:
        return len(self._batches(0))

    def damaged_shards(self, state: StreamState) -> list[str]:
        return []

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        """Yield steps without end. A state is an epoch, from 0, and the number of its batches done."""
        first_epoch, first = (state["epoch"], state["batch"]) if state else (0, 0)
        for epoch in itertools.count(first_epoch):
            for done, rows in enumerate(self._batches(epoch)[first:], first + 1):
                yield Step(list(own_batches(rows, share, self.collate)), {"epoch": epoch, "batch": done})
            first = 0

    def _batches(self, epoch: int) -> list[RowNumbers]:
        batches = list(self.plan(np.random.default_rng([self.seed, epoch])))
        if not batches:
            raise InputError("There are no rows to train on.")
        return batches
