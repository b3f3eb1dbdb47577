"""Kernels that treat each row of a matrix alone. Each thread's part sums into its own row of `sums`."""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.scalar import (
    GELU,
    GELU_TANH,
    dropout_factor,
    dropout_key,
    exp,
    gelu,
    gelu_tanh,
    kernel,
    largest,
    loaded,
    relu,
    span,
    stored,
    subroutine,
)


@kernel
def copy(part: int, parts: int, x: Array, x_first: int, out: Array, out_first: int, width: int) -> None:
    """Copy `width` columns from `x_first` on to `out_first` on, converting to the type of `out`."""
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        source, target = x[row, x_first:], out[row, out_first:]
        for column in range(width):
            target[column] = stored(source[column], out)


@kernel
def add_bias(part: int, parts: int, x: Array, bias: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        for column in range(bias.size):
            x[row, column] += bias[column]


@kernel
def activate(part: int, parts: int, x: Array, bias: Array, kind: int, slopes: Array) -> None:
    """Add the bias and activate, in place. Keep the derivatives in `slopes`, unless it has no rows."""
    start, stop = span(part, parts, len(x))
    unused = np.empty(x.shape[1], slopes.dtype)
    for row in range(start, stop):
        values, kept = x[row], slopes[row] if len(slopes) else unused
        if kind == GELU:
            for column in range(values.size):
                values[column], slope = gelu(values[column] + bias[column])
                kept[column] = stored(slope, kept)
        elif kind == GELU_TANH:
            for column in range(values.size):
                values[column], slope = gelu_tanh(values[column] + bias[column])
                kept[column] = stored(slope, kept)
        else:
            for column in range(values.size):
                values[column], slope = relu(values[column] + bias[column])
                kept[column] = stored(slope, kept)


@kernel
def activate_backward(part: int, parts: int, grad: Array, slopes: Array, out: Array, sums: Array) -> None:
    """Multiply `grad` by the activation's derivatives, if `slopes` has rows, and sum the columns."""
    start, stop = span(part, parts, len(grad))
    for row in range(start, stop):
        for column in range(grad.shape[1]):
            value = grad[row, column] * loaded(slopes[row, column]) if len(slopes) else grad[row, column]
            sums[part, column] += value
            out[row, column] = stored(value, out)


@kernel
def column_sums(part: int, parts: int, x: Array, sums: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        for column in range(x.shape[1]):
            sums[part, column] += x[row, column]


@kernel
def row_squares(part: int, parts: int, x: Array, out: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        total = f32(0)
        for column in range(x.shape[1]):
            total += x[row, column] * x[row, column]
        out[row] = total


@kernel
def dropout(part: int, parts: int, x: Array, rate: float, seed: int, out: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        key = dropout_key(seed, row)
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * dropout_factor(key, column, rate)


@subroutine
def _mean_and_gain(values: Array, epsilon: float) -> tuple[f32, f32]:
    """Compute the mean, and the inverse of the standard deviation."""
    total = squares = f32(0)
    for column in range(values.size):
        total += values[column]
    mean = total / f32(values.size)
    for column in range(values.size):
        squares += (values[column] - mean) * (values[column] - mean)
    return mean, f32(1 / np.sqrt(squares / values.size + epsilon))


@subroutine
def _normalise(x: Array, scale: Array, shift: Array, epsilon: float, out: Array) -> None:
    mean, gain = _mean_and_gain(x, epsilon)
    for column in range(x.size):
        out[column] = (x[column] - mean) * gain * scale[column] + shift[column]


@subroutine
def _normalise_backward(grad: Array, x: Array, scale: Array, epsilon: float, out: Array, sums: Array) -> None:
    """Write the gradient of `x`, and add that of the scale to `sums[0]` and of the shift to `sums[1]`."""
    mean, gain = _mean_and_gain(x, epsilon)
    level = tilt = f32(0)
    for column in range(x.size):
        product = grad[column] * (x[column] - mean) * gain
        sums[0, column] += product
        level += grad[column] * scale[column]
        tilt += product * scale[column]
    level, tilt = level / f32(x.size), tilt / f32(x.size)
    for column in range(x.size):
        sums[1, column] += grad[column]
        out[column] = gain * (grad[column] * scale[column] - level - (x[column] - mean) * gain * tilt)


@kernel
def layer_norm(
    part: int, parts: int, x: Array, scale: Array, shift: Array, epsilon: float, out: Array
) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        _normalise(x[row], scale, shift, epsilon, out[row])


@kernel
def layer_norm_backward(
    part: int, parts: int, grad: Array, x: Array, scale: Array, epsilon: float, x_grad: Array, sums: Array
) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        _normalise_backward(grad[row], x[row], scale, epsilon, x_grad[row], sums[part])


@kernel
def residual_norm(
    part: int, parts: int, x: Array, bias: Array, base: Array, scale: Array, shift: Array, epsilon: float,
    rate: float, seed: int, summed: Array, out: Array,
) -> None:  # fmt: skip
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        key = dropout_key(seed, row)
        for column in range(bias.size):
            dropped = (x[row, column] + bias[column]) * dropout_factor(key, column, rate)
            summed[row, column] = base[row, column] + dropped
        _normalise(summed[row], scale, shift, epsilon, out[row])


@kernel
def residual_norm_backward(
    part: int, parts: int, grad: Array, summed: Array, scale: Array, epsilon: float, rate: float, seed: int,
    base_grad: Array, x_grad: Array, sums: Array,
) -> None:  # fmt: skip
    """Write both inputs' gradients, and sum those of the scale, shift and bias into a part's three rows."""
    start, stop = span(part, parts, len(grad))
    for row in range(start, stop):
        _normalise_backward(grad[row], summed[row], scale, epsilon, base_grad[row], sums[part])
        key = dropout_key(seed, row)
        for column in range(scale.size):
            dropped = base_grad[row, column] * dropout_factor(key, column, rate)
            x_grad[row, column] = dropped
            sums[part, 2, column] += dropped


@kernel
def log_sum_exp(part: int, parts: int, logits: Array, out: Array) -> None:
    start, stop = span(part, parts, len(logits))
    for row in range(start, stop):
        top, total = largest(logits[row]), f32(0)
        for column in range(logits.shape[1]):
            total += exp(logits[row, column] - top)
        out[row] = top + np.log(total)


@kernel
def cross_entropy_backward(
    part: int, parts: int, grad: Array, logits: Array, log_totals: Array, labels: Array, out: Array
) -> None:
    start, stop = span(part, parts, len(logits))
    for row in range(start, stop):
        weight, log_total = grad[row], log_totals[row]
        for column in range(logits.shape[1]):
            out[row, column] = weight * exp(logits[row, column] - log_total)
        out[row, labels[row]] -= weight


@kernel
def adamw(
    part: int, parts: int, weight: Array, grad: Array, mean: Array, square: Array, constants: Array
) -> None:
    grad_scale, beta1, rest1, beta2, rest2, shrink, rate, epsilon = constants
    start, stop = span(part, parts, weight.size)
    # A loop from `start` is not vectorised, and takes ten times as long as one over slices.
    weight, grad, mean, square = weight[start:stop], grad[start:stop], mean[start:stop], square[start:stop]
    for index in range(weight.size):
        scaled = grad[index] * grad_scale
        first = beta1 * mean[index] + rest1 * scaled
        second = beta2 * square[index] + rest2 * scaled * scaled
        # The moments of an unused row decay for ever, and denormal numbers are very slow.
        mean[index] = f32(0) if abs(first) < f32(1e-30) else first
        square[index] = f32(0) if second < f32(1e-30) else second
        weight[index] = weight[index] * shrink - rate * first / (np.sqrt(second) + epsilon)
