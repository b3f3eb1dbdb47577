"""What the loop asks of a loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paddle import Tensor, nn


@dataclass(frozen=True)
class Term:
    """A sum that becomes a mean when divided by the global count named `count`."""

    count: str
    weight: float = 0.0
    """Its factor in the loss. At 0 the term is only reported."""


@dataclass(frozen=True)
class Preview:
    """One rank's micro-batches of a step, before any is trained on."""

    batches: list[Any]
    rank: int
    ranks: int
    begin_pass: Callable[[int], None]
    """Seeds dropout as it will be for the micro-batch of this index, so that both passes drop the same."""
    gather: Callable[[Any], list[Any]]
    """Gives every rank's value, in their order. All ranks must call it, even one with no batch."""


class Objective(nn.Layer):
    """Turns a batch into named sums. It runs no backward pass through the weights, and no logging."""

    def terms(self, step: int) -> dict[str, Term]:
        """Name the terms of the update that follows `step` updates of the stage, the same on every rank.

        In eval mode an objective may report more.
        """
        raise NotImplementedError

    def begin_step(self, step: int) -> None:
        """Prepare for the micro-batches of the update that follows `step` updates of the stage."""

    def preview(self, step: Preview) -> None:
        """See a step's micro-batches first, if one's loss depends on the others. Only here may ranks talk."""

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
