"""What the training loop asks of any source of batches."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

StreamState = dict[str, Any]
"""Plain JSON. The run's state is the union of its ranks' states, which agree on any key they share."""
DAMAGED = "damaged shard "
"""A state has a key with this before the path of each damaged shard that its stream has passed over."""


@dataclass(frozen=True)
class Share:
    """One rank's part of each step: the examples whose number in the run is `rank` modulo `ranks`."""

    global_batch: int
    """Examples in a step, over all ranks. It need not be a multiple of `ranks`."""
    micro_batch: int
    """The most examples in one forward pass."""
    rank: int = 0
    ranks: int = 1


@dataclass(frozen=True)
class Step:
    """One rank's micro-batches for one update, and the state just after them."""

    batches: list[Any]
    state: StreamState


class Stream(Protocol):
    @property
    def fingerprint(self) -> str:
        """A digest that changes when the data does, and not when the data is moved."""

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        """Yield steps without end, from the start or from `state`. Closing it ends any workers."""

    def steps_per_pass(self, global_batch: int) -> float:
        """Count the steps in one pass over the data."""

    def damaged_shards(self, state: StreamState) -> list[str]:
        """Name the damaged shards that this rank had passed over when it reached `state`."""


@runtime_checkable
class Traceable(Protocol):
    """A stream that can tell where its examples come from."""

    def origins(self, global_batch: int, state: StreamState | None) -> list[str]:
        """Give the file and the place of each example, over all ranks, of the step that follows `state`."""
