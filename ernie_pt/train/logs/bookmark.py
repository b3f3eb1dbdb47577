"""What every board has: a bookmark of the last record sent, and the names of its curves."""

import json
from pathlib import Path
from typing import Protocol

from ernie_pt.runs.metrics import Metrics, is_evaluation

CLOSE_SECONDS = 20.0  # the launcher kills after 30


class Bookmark:
    """The last record that a board is sure to have, kept in its folder from one start to the next."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / "bookmark.json"
        try:
            stored = json.loads(self._path.read_bytes())
            self.name, self._place = str(stored["name"]), (int(stored["step"]), bool(stored["evaluated"]))
        except (OSError, ValueError, KeyError, TypeError):
            self.name, self._place = "", (0, False)

    @property
    def step(self) -> int:
        return self._place[0]

    def is_before(self, record: Metrics) -> bool:
        return self._place < (record["step"], is_evaluation(record))

    def move_to(self, record: Metrics) -> None:
        self._store((record["step"], is_evaluation(record)))

    def rewind(self, step: int) -> None:
        """Go back to the end of `step`. A run that starts again from 0 also repeats its first evaluation."""
        self._store(min(self._place, (step, step > 0)))

    def restart(self, name: str) -> None:
        self.name = name
        self.rewind(0)

    def _store(self, place: tuple[int, bool]) -> None:
        self._place, scratch = place, self._path.with_suffix(".new")
        # Not synced: it changes at every line of the log, and its loss only sends the lines again.
        scratch.write_text(json.dumps({"name": self.name, "step": place[0], "evaluated": place[1]}), "utf-8")
        scratch.replace(self._path)


class Board(Protocol):
    bookmark: Bookmark

    def write(self, records: list[Metrics]) -> None: ...

    def close(self) -> None: ...


def scalars(record: Metrics) -> dict[str, float]:
    """Pick a record's numbers, under names that a board groups: `train/loss`, `eval/mlm_loss`."""
    return {
        f"eval/{name[5:]}" if name.startswith("eval_") else f"train/{name}": value
        for name, value in record.items()
        if name != "step" and isinstance(value, int | float)
    }
