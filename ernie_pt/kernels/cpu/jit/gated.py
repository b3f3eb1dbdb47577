"""The gate of a feed-forward layer: the activation of a row's first half, times its second."""

import numpy as np
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.scalar import (
    GELU,
    GELU_TANH,
    gelu,
    gelu_tanh,
    kernel,
    loaded,
    relu,
    span,
    stored,
)


@kernel
def forward(part: int, parts: int, x: Array, kind: int, out: Array, slopes: Array) -> None:
    """Keep the derivatives by both halves in `slopes`, unless it has no rows."""
    start, stop = span(part, parts, len(x))
    width = out.shape[1]
    active, steepness = np.empty(width, x.dtype), np.empty(width, x.dtype)
    for row in range(start, stop):
        first, second = x[row], x[row, width:]
        if kind == GELU:
            for column in range(width):
                active[column], steepness[column] = gelu(first[column])
        elif kind == GELU_TANH:
            for column in range(width):
                active[column], steepness[column] = gelu_tanh(first[column])
        else:
            for column in range(width):
                active[column], steepness[column] = relu(first[column])
        for column in range(width):
            out[row, column] = active[column] * second[column]
        if len(slopes):
            by_first, by_second = slopes[row], slopes[row, width:]
            for column in range(width):
                by_first[column] = stored(steepness[column] * second[column], slopes)
                by_second[column] = stored(active[column], slopes)


@kernel
def backward(part: int, parts: int, grad: Array, slopes: Array, out: Array, sums: Array) -> None:
    """Write the gradient of both halves, and sum its columns."""
    start, stop = span(part, parts, len(grad))
    width = grad.shape[1]
    for row in range(start, stop):
        for at in (0, width):
            slope, target, total = slopes[row, at:], out[row, at:], sums[part, at:]
            for column in range(width):
                value = grad[row, column] * loaded(slope[column])
                total[column] += value
                target[column] = stored(value, out)
