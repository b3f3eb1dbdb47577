"""Ends a run whose steps are no longer finite, and says which batch began it."""

import shlex
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.protocol import Step, Stream, StreamState, Traceable

MOST_SKIPS_IN_A_ROW = 30  # fp16's loss scale can fall to 1 in fewer
_LISTED_ORIGINS = 8


class SkipStreak:
    def __init__(
        self, stream: Stream, state: StreamState | None, global_batch: int, ranks: Ranks, save_dir: Path
    ) -> None:
        self._stream, self._global_batch, self._ranks, self._save_dir = stream, global_batch, ranks, save_dir
        self._before, self._skips = state or {}, 0

    def count(self, step: Step, number: int, applied: bool) -> None:
        """Note a step, and raise after too many skips. Every rank has the same `applied`, so all raise."""
        if applied:
            self._before, self._skips = step.state, 0
            return
        self._skips += 1
        if self._skips == MOST_SKIPS_IN_A_ROW:
            first = number - self._skips + 1
            raise InputError(
                f"Steps {first} to {number} all had a loss or a gradient that was not finite. "
                f"Try a lower --lr, or --precision fp32.{self._origin(first)}"
            )

    def _origin(self, number: int) -> str:
        stream = self._stream
        if not isinstance(stream, Traceable):
            return ""
        state = self._ranks.merge(self._before) or None
        places = list(dict.fromkeys(self._ranks.on_leader(lambda: stream.origins(self._global_batch, state))))
        if len(places) > _LISTED_ORIGINS:
            places[_LISTED_ORIGINS:] = [f"and {len(places) - _LISTED_ORIGINS:,} more places"]
        listed = "".join(f"\n  {place}" for place in places)
        command = f"ernie-pt inspect {shlex.quote(str(self._save_dir))} --step {number}"
        return f"\nThe batch of step {number} came from:{listed}\nTo print it: {command}"
