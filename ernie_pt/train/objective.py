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
        """For the update that follows `step` updates of the stage. The same on every rank.

        In eval mode an objective may report more.
        """
        raise NotImplementedError

    def counts(self, batch: Any) -> dict[str, float]:
        """From the numpy batch alone: the terms' counts, and `tokens`. One that is left out is 0."""
        raise NotImplementedError

    def forward(self, batch: Any) -> dict[str, Tensor]:
        """A scalar fp32 sum for each term. One that is left out is 0."""
        raise NotImplementedError


def count_names(terms: dict[str, Term]) -> list[str]:
    return sorted({"tokens", *(term.count for term in terms.values())})
