"""A run's records as columns for drawing: by step, tokens and time, and of a bounded length."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile, gettempdir
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ernie_pt.jobs.report.kept_lines import BLOCK_LINES, KeptLines
from ernie_pt.runs.metrics import Metrics, is_evaluation, lower_is_better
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
        steps = [step for _, table in tables for step in table.drawn_steps()]
        axes = _axes(lines, np.unique(np.array(edges + steps, np.float64)))
    # Rounded once, so that a curve's last point and the run's end are the same number.
    axes["time"] = np.array(_rounded(axes["time"], 9), np.float64)
    axes["tokens"] = axes["tokens"].round()

    return {
        "stages": [
            {"name": name, "start": _place(start, axes)}
            for (name, _), start in zip(sizes, edges, strict=False)
        ],
        "pieces": [{"stage": name, **table.drawn(axes)} for name, table in tables],
        "end": _place(edges[-1], axes),
    }


def last_curves(run: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Give each metric's curve in the last stage that has it."""
    return {curve["name"]: curve for piece in run["pieces"] for curve in piece["curves"]}


def _place(step: int, axes: dict[str, Column]) -> dict[str, float]:
    return {name: float(np.interp(step, axes["step"], axis)) for name, axis in axes.items()} | {"step": step}


def _sign(metric: str) -> int:
    return -1 if lower_is_better(metric) else 1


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
    # A run that is live or stopped early may be evaluated after its last line of training.
    later = steps > last["step"]
    for name in ("tokens", "time"):
        axes[name][later] = last[name] * (steps[later] / max(last["step"], 1))
    return axes


class _Best(NamedTuple):
    """The best value of a line, which a mean of several would hide."""

    value: float
    step: int
    line: int


class _Curve:
    """One value of the lines, gathered into points."""

    def __init__(self, points: int) -> None:
        self.sums, self.counts = np.zeros(points), np.zeros(points)
        self.low, self.high = np.full(points, math.nan), np.full(points, math.nan)
        self.is_text = True
        self.best: _Best | None = None

    def add(self, points: NDArray[np.int64], values: Column) -> None:
        known = np.isfinite(values)
        points, values = points[known], values[known]
        np.add.at(self.sums, points, values)
        np.add.at(self.counts, points, 1)
        np.fmin.at(self.low, points, values)
        np.fmax.at(self.high, points, values)

    def keep_best(self, steps: Column, values: Column, sign: int, first_line: int) -> None:
        """Choose as a run chooses its best model: never step 0, and the earliest among equals."""
        gains = np.where(np.isfinite(values) & (steps > 0), sign * values, -math.inf)
        index = int(gains.argmax())
        if gains[index] > (sign * self.best.value if self.best else -math.inf):
            self.best = _Best(float(values[index]), int(steps[index]), first_line + index)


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
        steps = _column(lines, "step")
        np.maximum.at(self.steps, points, steps)
        for name in dict.fromkeys(itertools.chain.from_iterable(lines)):
            if name in _NOT_CURVES:
                continue
            curve = self._curves[name] = self._curves.get(name) or _Curve(len(self.steps))
            values = _column(lines, name)
            curve.add(points, values)
            if name.startswith("eval_"):
                curve.keep_best(steps, values, _sign(name), self._added)
            if curve.is_text:
                curve.is_text = not (
                    curve.counts.any() or any(type(line.get(name)) is float for line in lines)
                )
        self._added += len(lines)
        self._last = lines[-1:] or self._last

    def drawn_steps(self) -> list[int]:
        best = [curve.best.step for curve in self._curves.values() if curve.best]
        return self.steps.astype(int).tolist() + best

    def drawn(self, axes: dict[str, Column]) -> dict[str, Any]:
        x = {name: np.interp(self.steps, axes["step"], axis).tolist() for name, axis in axes.items()}
        curves = []
        for name, own in self._curves.items():
            if own.is_text:
                continue
            with np.errstate(invalid="ignore"):
                means = own.sums / own.counts
            curve: dict[str, Any] = {"name": name, "y": _rounded(means)}
            curve["last"] = _rounded(_column(self._last, name))[0]
            if len(self.steps) < self._added:
                curve |= {"low": _rounded(own.low), "high": _rounded(own.high)}
            if own.best:
                curve["best"] = {"value": own.best.value, "sign": _sign(name), **_place(own.best.step, axes)}
                curve["best"]["lines_since"] = self._added - 1 - own.best.line
            curves.append(curve)
        return {"x": x | {"step": self.steps.astype(int).tolist()}, "curves": curves}


def _column(lines: list[Metrics], name: str) -> Column:
    """Collect one value of each line, with NaN where there is no usable number."""
    values = (line.get(name, math.nan) for line in lines)
    usable = [each if type(each) in (int, float) and abs(each) < 1e100 else math.nan for each in values]
    return np.array(usable, np.float64)


def _rounded(values: Column, digits: int = 5) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values.tolist()]
