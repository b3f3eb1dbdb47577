"""Finds and names the runs of a report, and compares their options."""

import json
import logging
import os
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.report.curves import curves_of
from ernie_pt.runs.metrics import METRICS_FILE, Metrics, parse_record
from ernie_pt.runs.options import FREE_ON_RESUME
from ernie_pt.runs.record import read_run
from ernie_pt.text.lines import MAX_LINE_CHARACTERS

logger = logging.getLogger(__name__)


def describe_runs(folders: list[Path]) -> list[dict[str, Any]]:
    return [
        {"name": name, **_describe(folder)} for name, folder in zip(_names(folders), folders, strict=True)
    ]


def option_rows(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Compare the runs' options. A run that lacks one has None there, which counts as no difference."""
    rows = []
    for name in dict.fromkeys(name for options in runs for name in options if name != "save_dir"):
        values = [_as_typed(options[name]) if name in options else None for options in runs]
        rows.append({"name": name, "values": values, "differs": len(set(values) - {None}) > 1})
    return sorted(rows, key=lambda row: row["name"] in FREE_ON_RESUME)  # first those that alter the result


def find_runs(paths: list[Path]) -> list[Path]:
    """Find the run folders. What is no run is passed over, since a shell's `runs/*` names that too."""
    found, others = [], []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name the --save_dir of a run.")
        folder = path.parent if path.name == METRICS_FILE else path
        logs = list(folder.glob(METRICS_FILE)) or sorted(folder.glob(f"*/{METRICS_FILE}"))
        found += [Path(os.path.abspath(log.parent)) for log in logs]
        others += [] if logs else [path]
    if not found:
        raise InputError(f"{others[0]} has no {METRICS_FILE}. Name the --save_dir of a run that has started.")
    if others:
        logger.warning("Left out, with no %s: %s.", METRICS_FILE, ", ".join(map(str, others)))
    return list(dict.fromkeys(found))


def _names(folders: list[Path]) -> list[str]:
    """Name each folder by the shortest end of its path that no other has."""

    def name(folder: Path) -> str:
        ends = (folder.parts[-length:] for length in range(1, len(folder.parts) + 1))
        own = (end for end in ends if sum(other.parts[-len(end) :] == end for other in folders) == 1)
        return str(Path(*next(own)))

    return list(map(name, folders))


def _describe(folder: Path) -> dict[str, Any]:
    log, run = folder / METRICS_FILE, read_run(folder)
    options = run.get("options", {})
    return {
        "job": str(run.get("job") or ""),
        "options": options,
        "planned": _planned_steps(options),
        "written": f"{datetime.fromtimestamp(log.stat().st_mtime):%Y-%m-%d %H:%M}",
        **curves_of(_read(log)),
    }


def _read(log: Path) -> Iterator[Metrics]:
    if not log.is_file():
        raise InputError(f"{log} is not a file.")
    unreadable = first = 0
    found = False
    # Latin-1 hands each byte on as it is, and still ends a line at a carriage return.
    with log.open(encoding="latin-1") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
            record = parse_record(line.encode("latin-1"))
            if record and 0 <= record["step"] < 2**53:
                found = True
                yield record
            elif len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"{log}, line {number}: the line has over {MAX_LINE_CHARACTERS:,} bytes.")
            elif line.strip() and line.endswith("\n"):  # a live run may be halfway through its last line
                unreadable, first = unreadable + 1, first or number
    if unreadable and not found:
        raise InputError(f'{log}, line {first}: expected a JSON object with a whole "step", in UTF-8.')
    if unreadable:
        logger.warning(f"{log}: lines left out as unreadable: {unreadable:,}, first line {first}.")


def _planned_steps(options: dict[str, Any]) -> int | None:
    steps, layer_steps, layers = (options.get(name) for name in ("max_steps", "layer_steps", "layer_map"))
    if isinstance(steps, int) and isinstance(layer_steps, int) and isinstance(layers, list):
        return steps + layer_steps * len(layers)
    return steps if isinstance(steps, int) else None


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_typed, value)) or "unset"
    if isinstance(value, float) and value.is_integer():  # 0 and 0.0 are one setting
        value = int(value)
    return "unset" if value is None else value if isinstance(value, str) else json.dumps(value)
