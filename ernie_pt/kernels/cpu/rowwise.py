"""Kernels that treat each row of a matrix alone. A part sums into its own row of a `*_sums` array."""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.scalar import (
    GELU,
    GELU_TANH,
    RELU,
    dropout_factor,
    dropout_key,
    exp,
    gelu,
    gelu_tanh,
    kernel,
    largest,
    relu,
    span,
)


@kernel
def bias_activation(part: int, parts: int, x: Array, bias: Array, kind: int, out: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        source, target = x[row], out[row]
        if kind == GELU:
            for column in range(bias.size):
                target[column] = gelu(source[column] + bias[column])[0]
        elif kind == GELU_TANH:
            for column in range(bias.size):
                target[column] = gelu_tanh(source[column] + bias[column])[0]
        elif kind == RELU:
            for column in range(bias.size):
                target[column] = relu(source[column] + bias[column])[0]
        else:
            for column in range(bias.size):
                target[column] = source[column] + bias[column]


@kernel
def bias_activation_backward(
    part: int, parts: int, grad: Array, x: Array, bias: Array, kind: int, x_grad: Array
) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        incoming, source, target = grad[row], x[row], x_grad[row]
        if kind == GELU:
            for column in range(bias.size):
                target[column] = incoming[column] * gelu(source[column] + bias[column])[1]
        elif kind == GELU_TANH:
            for column in range(bias.size):
                target[column] = incoming[column] * gelu_tanh(source[column] + bias[column])[1]
        else:
            for column in range(bias.size):
                target[column] = incoming[column] * relu(source[column] + bias[column])[1]


@kernel
def column_sums(part: int, parts: int, x: Array, sums: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        for column in range(x.shape[1]):
            sums[part, column] += x[row, column]


@kernel
def add_dropped(
    part: int, parts: int, x: Array, bias: Array, base: Array, rate: float, seed: int, out: Array
) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        key = dropout_key(seed, row)
        for column in range(bias.size):
            dropped = (x[row, column] + bias[column]) * dropout_factor(key, column, rate)
            out[row, column] = base[row, column] + dropped


@kernel
def drop(part: int, parts: int, x: Array, rate: float, seed: int, out: Array) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        key = dropout_key(seed, row)
        for column in range(x.shape[1]):
            out[row, column] = x[row, column] * dropout_factor(key, column, rate)


@kernel
def _mean_and_gain(values: Array, epsilon: float) -> tuple[f32, f32]:
    total = squares = f32(0)
    for column in range(values.size):
        total += values[column]
    mean = total / f32(values.size)
    for column in range(values.size):
        squares += (values[column] - mean) * (values[column] - mean)
    return mean, f32(1 / np.sqrt(squares / values.size + epsilon))


@kernel
def layer_norm(
    part: int, parts: int, x: Array, scale: Array, shift: Array, epsilon: float, out: Array
) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        mean, gain = _mean_and_gain(x[row], epsilon)
        for column in range(scale.size):
            out[row, column] = (x[row, column] - mean) * gain * scale[column] + shift[column]


@kernel
def layer_norm_backward(
    part: int,
    parts: int,
    grad: Array,
    x: Array,
    scale: Array,
    epsilon: float,
    x_grad: Array,
    scale_sums: Array,
) -> None:
    start, stop = span(part, parts, len(x))
    for row in range(start, stop):
        mean, gain = _mean_and_gain(x[row], epsilon)
        level = tilt = f32(0)
        for column in range(scale.size):
            product = grad[row, column] * (x[row, column] - mean) * gain
            scale_sums[part, column] += product
            level += grad[row, column] * scale[column]
            tilt += product * scale[column]
        level, tilt = level / f32(scale.size), tilt / f32(scale.size)
        for column in range(scale.size):
            normal = (x[row, column] - mean) * gain
            x_grad[row, column] = gain * (grad[row, column] * scale[column] - level - normal * tilt)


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
    for index in range(start, stop):
        scaled = grad[index] * grad_scale
        first = beta1 * mean[index] + rest1 * scaled
        second = beta2 * square[index] + rest2 * scaled * scaled
        # The moments of an unused row decay for ever, and denormal numbers are very slow.
        mean[index] = f32(0) if abs(first) < f32(1e-30) else first
        square[index] = f32(0) if second < f32(1e-30) else second
        weight[index] = weight[index] * shrink - rate * first / (np.sqrt(second) + epsilon)
