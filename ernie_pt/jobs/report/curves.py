"""A run's records as columns for drawing: by step, tokens and time, and of a bounded length."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.runs.metrics import Metrics, is_evaluation

MOST_POINTS = 1500
Column = NDArray[np.float64]
_NOT_CURVES = ("step", "stage", "tokens")


def curves_of(records: list[Metrics]) -> dict[str, Any]:
    """Tabulate a run. For each stage, `pieces` has a table of its training lines and one of its scores."""
    records = _without_repeats(records)
    axes = _axes([record for record in records if not is_evaluation(record)])

    def place(step: int) -> dict[str, float]:
        return {name: float(np.interp(step, axes["step"], axis)) for name, axis in axes.items()} | {
            "step": step
        }

    stages, pieces, start = [], [], 0
    for name, group in itertools.groupby(records, lambda record: str(record.get("stage", ""))):
        lines = list(group)
        stages.append({"name": name, "start": place(start)})
        for kind in (False, True):
            if own := [line for line in lines if is_evaluation(line) == kind]:
                pieces.append({"stage": name, **_table(own, axes)})
        start = lines[-1]["step"]
    return {"stages": stages, "pieces": pieces, "end": place(start)}


def _without_repeats(records: list[Metrics]) -> list[Metrics]:
    """Keep only the later lines where the log goes back, as a resumed run's does."""
    kept: list[Metrics] = []
    for record in records:
        place = (record["step"], is_evaluation(record))
        while kept and (kept[-1]["step"], is_evaluation(kept[-1])) >= place:
            kept.pop()
        kept.append(record)
    return kept


def _axes(lines: list[Metrics]) -> dict[str, Column]:
    """Accumulate steps, tokens and time. The time is that of the steps alone, since no line has a clock."""
    tokens = np.fmax.accumulate(np.append(0.0, _column(lines, "tokens")))
    speeds = _column(lines, "tokens_per_s")
    seconds = np.divide(np.diff(tokens), speeds, out=np.zeros(len(lines)), where=speeds > 1e-9)
    return {
        "step": np.append(0.0, _column(lines, "step")),
        "tokens": tokens,
        "time": np.append(0.0, seconds.cumsum()),
    }


def _table(lines: list[Metrics], axes: dict[str, Column]) -> dict[str, Any]:
    """Turn lines into curves. Where a point is the mean of many, it keeps their range, so a spike shows."""
    steps = _column(lines, "step")
    count = min(len(lines), MOST_POINTS)
    starts = np.arange(count) * len(lines) // count
    last_steps = steps[np.append(starts[1:], len(lines)) - 1]
    x = {name: _rounded(np.interp(last_steps, axes["step"], axis), 9) for name, axis in axes.items()}
    curves = []
    for name in dict.fromkeys(name for line in lines for name in line if name not in _NOT_CURVES):
        values = _column(lines, name)
        known = np.isfinite(values)
        if not known.any() and not any(isinstance(line.get(name), float) for line in lines):
            continue  # text
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.where(known, values, 0), starts) / np.add.reduceat(
                known, starts, dtype=int
            )
        curve = {"name": name, "y": _rounded(means), "last": _rounded(values[-1:])[0]}
        if count < len(lines):
            curve["low"] = _rounded(np.fmin.reduceat(values, starts))
            curve["high"] = _rounded(np.fmax.reduceat(values, starts))
        curves.append(curve)
    return {"x": x | {"step": last_steps.astype(int).tolist()}, "curves": curves}


def _column(lines: list[Metrics], name: str) -> Column:
    """Collect one value of each line, with NaN where there is no usable number."""
    values = (line.get(name, math.nan) for line in lines)
    usable = [each if type(each) in (int, float) and abs(each) < 1e100 else math.nan for each in values]
    return np.array(usable, np.float64)


def _rounded(values: Column, digits: int = 5) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values.tolist()]
