"""What the loop asks of a loss."""

from dataclasses import dataclass
from typing import Any

from paddle import Tensor, nn


@dataclass(frozen=True)
class Term:
    """A sum that becomes a mean when divided by the global count named `count`."""

    count: str
    weight: float = 0.0
    """Its factor in the loss. At 0 the term is only reported."""


class Objective(nn.Layer):
    """Turns a batch into named sums. It runs no backward pass, communication or logging."""

    def terms(self, step: int) -> dict[str, Term]:
        """Name the terms of the update that follows `step` updates of the stage, the same on every rank.

        In eval mode an objective may report more.
        """
        raise NotImplementedError

    def begin_step(self, step: int) -> None:
        """Prepare for the micro-batches of the update that follows `step` updates of the stage."""

    def counts(self, batch: Any) -> dict[str, float]:
        """Count `tokens` and the terms' divisors, from the numpy batch alone. One that is left out is 0."""
        raise NotImplementedError

    def flops(self, batch: Any) -> float:
        """Count the model FLOPs of training on the numpy batch, for the log; 0 if they are not known."""
        return 0.0

    def forward(self, batch: Any) -> dict[str, Tensor]:
        """Compute a scalar fp32 sum for each term. One that is left out is 0."""
        raise NotImplementedError


def count_names(terms: dict[str, Term]) -> list[str]:
    return sorted({"tokens", *(term.count for term in terms.values())})


def own_counts(objective: Objective, batches: list[Any], stage_step: int) -> dict[str, float]:
    """Sum the counts of one rank's micro-batches, under the same names on every rank."""
    each = [objective.counts(batch) for batch in batches]
    names = count_names(objective.terms(stage_step))
    return {name: sum(counts.get(name, 0) for counts in each) for name in names}
