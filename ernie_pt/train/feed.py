"""Fetches each step's batches during the step before, so that ranks need no extra meeting to count them."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ernie_pt.errors import InputError
from ernie_pt.train.objective import Objective, own_counts
from ernie_pt.train.ranks import Ranks
from propeller_data.protocol import Step


@dataclass(frozen=True)
class Fetched:
    step: Step
    numbers: dict[str, float]
    """This rank's, to be summed over ranks: the objective's counts, `flops`, `waited` and `failed`."""
    failure: Exception | None = None

    def checked(self, totals: Mapping[str, float], ranks: Ranks) -> Step:
        """Raises on every rank what any of them met."""
        if totals["failed"]:
            ranks.agree(self.failure)
        return self.step


def fetch(steps: Iterator[Step], objective: Objective, stage_step: int) -> Fetched:
    step, failure, began = Step([], {}), None, time.perf_counter()
    try:
        step = next(steps)
    except (InputError, OSError) as error:
        failure = error
    numbers = {"waited": time.perf_counter() - began, "failed": float(failure is not None)}
    numbers["flops"] = sum(objective.flops(batch) for batch in step.batches)
    return Fetched(step, numbers | own_counts(objective, step.batches, stage_step), failure)
