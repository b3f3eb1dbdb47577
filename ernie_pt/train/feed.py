"""Fetches each step's batches during the step before, so that ranks need no extra meeting to count them."""

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ernie_pt.errors import InputError
from ernie_pt.train.objective import own_counts
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Stage
from propeller_data.protocol import Step, Stream

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fetched:
    step: Step
    numbers: dict[str, float]
    """To be summed over ranks: the objective's counts, `flops`, `waited`, `failed` and `damaged`."""
    failure: Exception | None = None

    def checked(self, totals: Mapping[str, float], ranks: Ranks) -> Step:
        """Return the step, or raise on every rank the fault that any of them met."""
        if totals["failed"]:
            ranks.agree(self.failure)
        return self.step


def fetch(steps: Iterator[Step], stage: Stage, stage_step: int) -> Fetched:
    """Read the next step and count it. A fault is held back, so that all ranks can raise it together."""
    objective = stage.objective
    step, failure, began = Step([], {}), None, time.perf_counter()
    try:
        step = next(steps)
    except (InputError, OSError) as error:
        failure = error
    numbers = {"waited": time.perf_counter() - began, "failed": float(failure is not None)}
    numbers["flops"] = sum(objective.flops(batch) for batch in step.batches)
    numbers["damaged"] = len(stage.stream.damaged_shards(step.state))
    return Fetched(step, numbers | own_counts(objective, step.batches, stage_step), failure)


class DamageTally:
    """Counts the damaged shards that a stage has passed over. Ranks meet only when there are new ones."""

    def __init__(self, stream: Stream, ranks: Ranks) -> None:
        self._stream, self._ranks, self._total = stream, ranks, 0.0
        self._shards: set[str] = set()

    def count(self, step: Step, totals: Mapping[str, float]) -> None:
        if totals["damaged"] != self._total:
            self._total = totals["damaged"]
            by_rank = self._ranks.gather(self._stream.damaged_shards(step.state))
            for shard in sorted(set().union(*by_rank) - self._shards):
                self._shards.add(shard)
                logger.warning("Passing over the damage in %s (%d so far).", shard, len(self._shards))

    def record(self) -> dict[str, int]:
        return {"damaged_shards": len(self._shards)} if self._shards else {}
