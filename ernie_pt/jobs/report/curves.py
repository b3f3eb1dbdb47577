"""A run's records as columns for drawing: by step, tokens and time, and of a bounded length."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.jobs.report.kept_lines import BLOCK_LINES, KeptLines
from ernie_pt.runs.metrics import Metrics, is_evaluation
from propeller_data.atomic import naming

MOST_POINTS = 1500
Column = NDArray[np.float64]
_NOT_CURVES = ("step", "stage", "tokens")


def curves_of(records: Iterable[Metrics]) -> dict[str, Any]:
    """Tabulate a run. For each stage, `pieces` has a table of its training lines and one of its scores."""
    with naming(gettempdir()), TemporaryFile() as file:
        lines = KeptLines(records, file)
        sizes = [(name, Counter(map(is_evaluation, own))) for name, own in itertools.groupby(lines, _stage)]
        tables: list[tuple[str, _Table]] = []
        edges = [0]
        for (name, size), (_, own) in zip(sizes, itertools.groupby(lines, _stage), strict=True):
            kinds = {kind: _Table(size[kind]) for kind in sorted(size)}
            for block in _blocks(own):
                for kind, table in kinds.items():
                    table.add([line for line in block if is_evaluation(line) == kind])
            tables += [(name, table) for table in kinds.values()]
            edges.append(block[-1]["step"])
        axes = _axes(lines, np.unique(np.concatenate([edges, *(table.steps for _, table in tables)])))

    def place(step: int) -> dict[str, float]:
        at = {name: float(np.interp(step, axes["step"], axis)) for name, axis in axes.items()}
        return at | {"step": step}

    return {
        "stages": [
            {"name": name, "start": place(start)} for (name, _), start in zip(sizes, edges, strict=False)
        ],
        "pieces": [{"stage": name, **table.drawn(axes)} for name, table in tables],
        "end": place(edges[-1]),
    }


def _stage(line: Metrics) -> str:
    return str(line.get("stage", ""))


def _blocks(lines: Iterator[Metrics]) -> Iterator[list[Metrics]]:
    return iter(lambda: list(itertools.islice(lines, BLOCK_LINES)), [])


def _axes(lines: Iterable[Metrics], steps: Column) -> dict[str, Column]:
    """Give the tokens and time at these steps. The time is of the steps alone, since no line has a clock."""
    axes = {"step": steps, "tokens": np.zeros(len(steps)), "time": np.zeros(len(steps))}
    last = dict.fromkeys(axes, 0.0)
    for block in _blocks(itertools.filterfalse(is_evaluation, lines)):
        tokens = np.fmax.accumulate(np.append(last["tokens"], _column(block, "tokens")))
        speeds = _column(block, "tokens_per_s")
        seconds = np.divide(np.diff(tokens), speeds, out=np.zeros(len(block)), where=speeds > 1e-9)
        own = {
            "step": np.append(last["step"], _column(block, "step")),
            "tokens": tokens,
            "time": np.append(last["time"], seconds).cumsum(),
        }
        first = np.searchsorted(steps, last["step"])
        for name in ("tokens", "time"):
            axes[name][first:] = np.interp(steps[first:], own["step"], own[name])
        last = {name: axis[-1] for name, axis in own.items()}
    return axes


class _Curve:
    """One value of the lines, gathered into points."""

    def __init__(self, points: int) -> None:
        self.sums, self.counts = np.zeros(points), np.zeros(points)
        self.low, self.high = np.full(points, math.nan), np.full(points, math.nan)
        self.is_text = True

    def add(self, points: NDArray[np.int64], values: Column) -> None:
        known = np.isfinite(values)
        points, values = points[known], values[known]
        np.add.at(self.sums, points, values)
        np.add.at(self.counts, points, 1)
        np.fmin.at(self.low, points, values)
        np.fmax.at(self.high, points, values)


class _Table:
    """Turns lines into curves. Where a point is the mean of many, it keeps their range, so a spike shows."""

    def __init__(self, lines: int) -> None:
        count = min(lines, MOST_POINTS)
        self.steps = np.zeros(count)
        """Of each point's last line."""
        self._starts, self._added = np.arange(count) * lines // count, 0
        self._curves: dict[str, _Curve] = {}
        self._last: list[Metrics] = []

    def add(self, lines: list[Metrics]) -> None:
        points = np.searchsorted(self._starts, self._added + np.arange(len(lines)), "right") - 1
        np.maximum.at(self.steps, points, _column(lines, "step"))
        for name in dict.fromkeys(itertools.chain.from_iterable(lines)):
            if name in _NOT_CURVES:
                continue
            curve = self._curves[name] = self._curves.get(name) or _Curve(len(self.steps))
            curve.add(points, _column(lines, name))
            if curve.is_text:
                curve.is_text = not (
                    curve.counts.any() or any(type(line.get(name)) is float for line in lines)
                )
        self._added += len(lines)
        self._last = lines[-1:] or self._last

    def drawn(self, axes: dict[str, Column]) -> dict[str, Any]:
        x = {name: _rounded(np.interp(self.steps, axes["step"], axis), 9) for name, axis in axes.items()}
        curves = []
        for name, own in self._curves.items():
            if own.is_text:
                continue
            with np.errstate(invalid="ignore"):
                means = own.sums / own.counts
            curve = {"name": name, "y": _rounded(means), "last": _rounded(_column(self._last, name))[0]}
            if len(self.steps) < self._added:
                curve |= {"low": _rounded(own.low), "high": _rounded(own.high)}
            curves.append(curve)
        return {"x": x | {"step": self.steps.astype(int).tolist()}, "curves": curves}


def _column(lines: list[Metrics], name: str) -> Column:
    """Collect one value of each line, with NaN where there is no usable number."""
    values = (line.get(name, math.nan) for line in lines)
    usable = [each if type(each) in (int, float) and abs(each) < 1e100 else math.nan for each in values]
    return np.array(usable, np.float64)


def _rounded(values: Column, digits: int = 5) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values.tolist()]
