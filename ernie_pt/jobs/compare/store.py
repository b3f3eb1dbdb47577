"""The folder of a comparison: a small file for each finished run, named by a hash of all that decides it.

So a changed model, file or setting finds no score, and several commands can share a folder without a lock.
"""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.compare import fingerprints
from propeller_data.json_file import read_json_object, write_json
from propeller_data.versions import refuse_newer

FORMAT_VERSION = 1
_REMEDY = "Delete it, and that run is repeated."

RunIdentity = dict[str, Any]
"""The fingerprints and the settings that decide a run's score."""


@dataclass(frozen=True)
class Outcome:
    """How a run ended."""

    score: float | None
    """None if its losses or outputs were not finite."""
    is_constant: bool
    """Whether it made one prediction for every dev example."""


class Store:
    def __init__(self, folder: Path) -> None:
        self._scores, self._models = folder / "scores", folder / "models"

    def create(self) -> None:
        try:
            self._scores.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make {self._scores} ({error.strerror}). Choose another --out."
            ) from None

    def read(self, identity: RunIdentity) -> Outcome | None:
        """Find the outcome of a run, or None if it has not been made."""
        path = self._file(identity)
        if not path.exists():
            return None
        record = read_json_object(path, remedy=_REMEDY)
        refuse_newer(path, record.get("format_version"), FORMAT_VERSION)
        score, is_constant = record.get("score", math.nan), record.get("is_constant")
        is_score = score is None or (type(score) in (int, float) and math.isfinite(score))
        if record.get("identity") != identity or not is_score or not isinstance(is_constant, bool):
            raise InputError(f"{path} is not the score of the run that it is named for. {_REMEDY}")
        return Outcome(score, is_constant)

    def write(self, identity: RunIdentity, outcome: Outcome, model: str, task: str) -> None:
        """Store an outcome. The names of the model and the task are only for those who read the file."""
        record = {"format_version": FORMAT_VERSION, "model": model, "task": task, **asdict(outcome)}
        write_json(self._file(identity), record | {"identity": identity})

    def model_folder(self, identity: RunIdentity) -> Path:
        """Name the folder in which a run's tuned model may be kept."""
        return self._models / fingerprints.of_settings(identity)

    def _file(self, identity: RunIdentity) -> Path:
        return self._scores / f"{fingerprints.of_settings(identity)}.json"
