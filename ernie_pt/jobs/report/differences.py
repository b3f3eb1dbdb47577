"""Compares the options of runs."""

import json
from dataclasses import dataclass
from typing import Any

from ernie_pt.runs.options import FREE_ON_RESUME

_INPUTS = ("from_pretrained", "teacher", "model", "tasks", "data_dir", "text")
_OFF = ("unset", "false", "0", "")


@dataclass(frozen=True)
class OptionRow:
    name: str
    values: list[str | None]
    """Each run's, as it would be typed. None where the run lacks the option."""
    groups: list[int | None]
    """Runs that agree have the same number. None for a run whose options are not known."""

    @property
    def differs(self) -> bool:
        return len(set(self.groups) - {None}) > 1


def option_rows(runs: list[dict[str, Any]]) -> list[OptionRow]:
    """Compare the runs' options. To lack one, as another job or release does, is to have it switched off."""
    rows = []
    for name in dict.fromkeys(name for options in runs for name in options if name != "save_dir"):
        values = [_as_typed(options[name]) if name in options else None for options in runs]
        off = next((value for value in values if value in _OFF), None)
        meant = [off if value is None else value for value in values]
        groups = [meant.index(value) if options else None for value, options in zip(meant, runs, strict=True)]
        rows.append(OptionRow(name, values, groups))
    # First what a run starts from, then what else alters the result, and within each what every run has.
    return sorted(
        rows, key=lambda row: (row.name not in _INPUTS, row.name in FREE_ON_RESUME, None in row.values)
    )


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_typed, value)) or "unset"
    if isinstance(value, float):  # 0 and 0.0 are one setting, and so are 0.003 / 10 and 0.0003
        return f"{value:.15g}"
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value)
