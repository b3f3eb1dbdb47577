"""Kernels that compare a student with its teacher, one row of states or scores at a time."""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.attention import mask_scores, multiply, score_table
from ernie_pt.kernels.cpu.jit.scalar import exp, kernel, largest, span, subroutine, whole_vectors
from ernie_pt.kernels.cpu.native import AS_IS, TRANSPOSED


@subroutine
def _mean_and_variance(values: Array) -> tuple[f32, f32]:
    total = squares = f32(0)
    for column in range(values.size):
        total += values[column]
    mean = total / f32(values.size)
    for column in range(values.size):
        squares += (values[column] - mean) * (values[column] - mean)
    return mean, squares / f32(values.size)


@kernel
def feature_gaps(
    part: int, parts: int, states: Array, teacher: Array, epsilon: f32, grad: Array, out: Array
) -> None:
    """Write the three gaps to `out` or, if `grad` has rows, the gradient of `states`."""
    start, stop = span(part, parts, len(states))
    width = f32(states.shape[1])
    for row in range(start, stop):
        own, goal = states[row], teacher[row]
        (mean, variance), (goal_mean, goal_variance) = _mean_and_variance(own), _mean_and_variance(goal)
        gain, goal_gain = f32(1) / np.sqrt(variance + epsilon), f32(1) / np.sqrt(goal_variance + epsilon)
        squares = tilt = f32(0)
        for column in range(own.size):
            normal = (own[column] - mean) * gain
            gap = normal - (goal[column] - goal_mean) * goal_gain
            squares += gap * gap
            tilt += gap * normal
        if len(grad) == 0:
            out[row, 0] = squares / width
            out[row, 1] = (mean - goal_mean) * (mean - goal_mean)
            out[row, 2] = abs(variance - goal_variance)
            continue
        pull = f32(2) / width * grad[row, 0] * gain
        shift = f32(2) / width * grad[row, 1] * (mean - goal_mean)
        spread = f32(2) / width * grad[row, 2] * np.sign(variance - goal_variance)
        stretch = pull * gain * (f32(1) - tilt / width) + spread
        for column in range(own.size):
            normal_goal = (goal[column] - goal_mean) * goal_gain
            out[row, column] = stretch * (own[column] - mean) - pull * normal_goal + shift


@subroutine
def _row_divergence(scores: Array, goal: Array, seen: int, length: int) -> f32:
    """Return the KL divergence over the first `seen` scores, and leave its gradient in `scores`."""
    width = whole_vectors(seen)
    mask_scores(scores, seen, width)
    mask_scores(goal, seen, width)
    top, goal_top = largest(scores[:width]), largest(goal[:width])
    total = goal_total = gap = f32(0)
    for column in range(width):
        own, wanted = scores[column] - top, goal[column] - goal_top
        scores[column], goal[column] = exp(own), exp(wanted)
        total += scores[column]
        goal_total += goal[column]
        gap += goal[column] * (wanted - own)
    for column in range(width):
        scores[column] = scores[column] / total - goal[column] / goal_total
    for column in range(width, length):
        scores[column] = 0
    return gap / goal_total + np.log(total / goal_total)


@kernel
def score_divergence(
    part: int, parts: int, qkv: Array, teacher: Array, bounds: Array, heads: Array, causal: bool,
    losses: Array, qkv_grad: Array,
) -> None:  # fmt: skip
    """Add to each sequence's loss, and to its gradient.

    Each row of `heads` is one head's first query column, first key column and width; the same for the
    teacher; and how many heads share its mean.
    """
    scores, goal = score_table(bounds), score_table(bounds)
    for sequence in range(part, bounds.size - 1, parts):
        start, stop = bounds[sequence], bounds[sequence + 1]
        length = stop - start
        slopes, wanted = scores[:length, :length], goal[:length, :length]
        for head in range(len(heads)):
            q, k, width, goal_q, goal_k, goal_width, count = heads[head]
            query, key = qkv[start:stop, q : q + width], qkv[start:stop, k : k + width]
            goal_query = teacher[start:stop, goal_q : goal_q + goal_width]
            goal_key = teacher[start:stop, goal_k : goal_k + goal_width]
            multiply(query, AS_IS, key, TRANSPOSED, width**-0.5, slopes)
            multiply(goal_query, AS_IS, goal_key, TRANSPOSED, goal_width**-0.5, wanted)
            for row in range(length):
                seen = row + 1 if causal else length
                losses[sequence] += _row_divergence(scores[row], goal[row], seen, length) / count
            scale = width**-0.5 / count
            multiply(slopes, AS_IS, key, AS_IS, scale, qkv_grad[start:stop, q : q + width], 1.0)
            multiply(slopes, TRANSPOSED, query, AS_IS, scale, qkv_grad[start:stop, k : k + width], 1.0)
