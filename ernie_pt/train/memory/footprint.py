"""Measures how a pass's memory grows with its rows, on two real micro-batches of different sizes."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import paddle

from ernie_pt.kernels.precision import Precision
from ernie_pt.train.memory import meter
from ernie_pt.train.stage import Stage
from propeller_data.protocol import Share

_SAMPLED_BATCHES = 8  # whose mean is the length of a row
Passes = Callable[[Stage, Any, Precision], list[int]]
"""Runs passes over a batch, and gives the peak bytes of each."""


@dataclass(frozen=True)
class Footprint:
    row_bytes: float
    """What one more row in a micro-batch adds to the peak."""
    step_rows: float
    """The rows that a step has at most, as when it takes the whole of a small data set; or infinity."""


def measure(stage: Stage, precision: Precision, rows: int, passes: Passes) -> Footprint | None:
    """Compare `passes` over `rows` rows and over half as many. None if the data gives no two such batches."""
    small, large = (_first_step(stage, size) for size in (max(rows // 2, 1), rows))
    few, many = (
        [stage.objective.counts(batch).get("tokens", 0) for batch in step] for step in (small, large)
    )
    if not few or not many or many[0] <= few[0]:
        return None
    with _leaving_no_trace(stage):
        before, after = (passes(stage, step[0], precision) for step in (small, large))
    token_bytes = max(high - low for low, high in zip(before, after, strict=True)) / (many[0] - few[0])
    whole = many[:-1] or many  # the last batch may be short
    row_tokens = sum(whole) / (len(whole) * rows)
    # A stream of epochs has steps of its own size, whatever the share asks for.
    step_rows = len(large) * rows if sum(few) == sum(many) else math.inf
    return Footprint(token_bytes * row_tokens, step_rows) if token_bytes > 0 else None


def forward_pass(stage: Stage, batch: Any, precision: Precision) -> list[int]:
    """Measure the forward pass alone, which needs no room for gradients and understates a step."""
    _forward(stage, batch, precision)
    return [meter.peak()]


def every_pass(stage: Stage, batch: Any, precision: Precision) -> list[int]:
    """Measure the forward and backward passes, and the evaluation's, which may score many more words."""
    losses = _forward(stage, batch, precision)
    peaks = [meter.peak()]
    if losses:
        paddle.add_n(losses).backward()
    peaks.append(meter.peak())
    del losses
    stage.objective.clear_gradients(set_to_zero=False)
    if stage.evaluation:
        stage.objective.eval()
        with paddle.no_grad():
            _forward(stage, batch, precision)
        stage.objective.train()
        peaks.append(meter.peak())
    return peaks


def _forward(stage: Stage, batch: Any, precision: Precision) -> list[paddle.Tensor]:
    precision.weights_changed()  # so that every pass makes its own rounded copies
    meter.reset_peak()
    with precision.autocast():
        return [value for value in stage.objective(batch).values() if not value.stop_gradient]


def _first_step(stage: Stage, rows: int) -> list[Any]:
    with closing(stage.stream.open(Share(_SAMPLED_BATCHES * rows, rows))) as steps:
        return next(steps).batches


@contextmanager
def _leaving_no_trace(stage: Stage) -> Iterator[None]:
    """Set the objective up as the stage's first step would, and put back what a pass may change."""
    objective, trained = stage.objective, set(map(id, stage.parameters.values()))
    flags = [(each, each.trainable) for each in objective.parameters()]
    # Running statistics, such as a batch norm's, are vectors.
    vectors = [(each, each.numpy()) for each in objective.state_dict().values() if each.ndim <= 1]
    for parameter, _ in flags:
        parameter.trainable = id(parameter) in trained
    objective.train()
    objective.begin_step(0)
    try:
        yield
    finally:
        for parameter, trainable in flags:
            parameter.trainable = trainable
        for tensor, values in vectors:
            tensor.set_value(values)
