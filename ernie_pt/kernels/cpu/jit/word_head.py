"""Kernels on one tile of the word head's logits: every target, and a range of the words."""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.scalar import exp, kernel, largest, span, stored, subroutine

PLAIN, TEMPERED, TEACHER, EXPECTED = range(4)
"""The columns of a row's summary: three log totals, and its mean logit under the teacher's softmax."""


@subroutine
def _log_total(logits: Array, inverse_temperature: f32) -> f32:
    top, total = largest(logits), f32(0)
    for column in range(logits.size):
        total += exp((logits[column] - top) * inverse_temperature)
    return f32(top * inverse_temperature + np.log(total))


@kernel
def summarise(
    part: int, parts: int, logits: Array, teacher: Array, inverse_temperature: f32, out: Array
) -> None:
    """Write each row's summary, or only its first column if `teacher` has no rows."""
    start, stop = span(part, parts, len(out))
    for row in range(start, stop):
        own = logits[row]
        out[row, PLAIN] = _log_total(own, f32(1))
        if len(teacher):
            goal = teacher[row]
            top, total, expected = largest(goal), f32(0), f32(0)
            for column in range(own.size):
                weight = exp((goal[column] - top) * inverse_temperature)
                total += weight
                expected += weight * own[column]
            is_tempered = inverse_temperature != 1
            out[row, TEMPERED] = _log_total(own, inverse_temperature) if is_tempered else out[row, PLAIN]
            out[row, TEACHER] = top * inverse_temperature + np.log(total)
            out[row, EXPECTED] = expected / total


@kernel
def backward(
    part: int, parts: int, logits: Array, teacher: Array, inverse_temperature: f32, summary: Array,
    labels: Array, grad: Array, out: Array, sums: Array,
) -> None:  # fmt: skip
    """Write the logits' gradient in the type of `out`, and sum its columns. Labels count from the tile."""
    start, stop = span(part, parts, len(labels))
    slopes, own_sums = np.empty(logits.shape[1], f32), sums[part]
    for row in range(start, stop):
        own, target, hard, plain = logits[row], out[row], grad[row, 0], summary[row, PLAIN]
        for column in range(own.size):
            slopes[column] = hard * exp(own[column] - plain)
        if len(teacher):
            goal, soft = teacher[row], grad[row, 1] * inverse_temperature
            own_log, goal_log = summary[row, TEMPERED], summary[row, TEACHER]
            for column in range(own.size):
                wanted = exp(goal[column] * inverse_temperature - goal_log)
                slopes[column] += soft * (exp(own[column] * inverse_temperature - own_log) - wanted)
        if 0 <= labels[row] < own.size:
            slopes[labels[row]] -= hard
        for column in range(own.size):
            own_sums[column] += slopes[column]
            target[column] = stored(slopes[column], target)
