"""Attention on the flat array, one head of one row at a time: no padding, no transposes, no stored weights.

MKL reads each head in place through strides, and runs on one thread inside a parallel region.
"""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.scalar import (
    dropout_factor,
    dropout_key,
    exp,
    kernel,
    largest,
    subroutine,
    whole_vectors,
)
from ernie_pt.kernels.cpu.native import AS_IS, ROW_MAJOR, TRANSPOSED, sgemm


@subroutine
def multiply(
    a: Array, a_form: int, b: Array, b_form: int, scale: float, out: Array, keep: float = 0.0
) -> None:
    """Compute `out = scale * a @ b + keep * out`."""
    inner = a.shape[1] if a_form == AS_IS else a.shape[0]
    sgemm(
        ROW_MAJOR, a_form, b_form, out.shape[0], out.shape[1], inner, scale,
        a.ctypes.data, a.strides[0] // 4, b.ctypes.data, b.strides[0] // 4,
        keep, out.ctypes.data, out.strides[0] // 4,
    )  # fmt: skip


@subroutine
def _head(qkv: Array, head: int, heads: int, key_width: int) -> tuple[Array, Array, Array]:
    """Slice out one head's queries, keys and values."""
    value_width = qkv.shape[1] // heads - 2 * key_width
    query, key, value = (
        head * key_width,
        (heads + head) * key_width,
        2 * heads * key_width + head * value_width,
    )
    return (
        qkv[:, query : query + key_width],
        qkv[:, key : key + key_width],
        qkv[:, value : value + value_width],
    )


@subroutine
def score_table(bounds: Array) -> Array:
    """Allocate room for any row's scores, padded since rows a power of two apart would share cache sets."""
    longest = 0
    for row in range(1, bounds.size):  # array expressions are slow to compile
        longest = max(longest, bounds[row] - bounds[row - 1])
    return np.zeros((longest, whole_vectors(longest) + 16), f32)


@subroutine
def mask_scores(scores: Array, seen: int, width: int) -> None:
    """Mask the scores from `seen` to `width`, so that softmax gives them no weight."""
    for column in range(seen, width):
        scores[column] = f32(-1e30)


@subroutine
def _softmax(scores: Array, length: int, seen: int) -> None:
    """Turn the first `seen` scores into weights, in place, and zero the rest."""
    width = whole_vectors(seen)
    mask_scores(scores, seen, width)
    top, total = largest(scores[:width]), f32(0)
    for column in range(width):
        scores[column] = exp(scores[column] - top)
        total += scores[column]
    for column in range(width):
        scores[column] /= total
    for column in range(width, whole_vectors(length)):
        scores[column] = 0


@kernel
def forward(
    part: int, parts: int, qkv: Array, bounds: Array, heads: int, key_width: int, causal: bool,
    rate: float, seed: int, out: Array,
) -> None:  # fmt: skip
    weights, value_width = score_table(bounds), out.shape[1] // heads
    for task in range(part, (bounds.size - 1) * heads, parts):
        start, stop, head = bounds[task // heads], bounds[task // heads + 1], task % heads
        length = stop - start
        query, key, value = _head(qkv[start:stop], head, heads, key_width)
        multiply(query, AS_IS, key, TRANSPOSED, key_width**-0.5, weights[:length, :length])
        for row in range(length):
            _softmax(weights[row], length, row + 1 if causal else length)
            if rate > 0:
                row_key = dropout_key(seed, (start + row) * heads + head)
                for column in range(whole_vectors(length)):
                    weights[row, column] *= dropout_factor(row_key, column, rate)
        mixed = out[start:stop, head * value_width : (head + 1) * value_width]
        multiply(weights[:length, :length], AS_IS, value, AS_IS, 1.0, mixed)


@kernel
def backward(
    part: int, parts: int, qkv: Array, bounds: Array, heads: int, key_width: int, causal: bool,
    rate: float, seed: int, grad: Array, qkv_grad: Array,
) -> None:  # fmt: skip
    """Write the gradient of `qkv`, computing the weights and their dropout again."""
    weights, slopes, value_width = score_table(bounds), score_table(bounds), grad.shape[1] // heads
    scale = key_width**-0.5
    for task in range(part, (bounds.size - 1) * heads, parts):
        start, stop, head = bounds[task // heads], bounds[task // heads + 1], task % heads
        length = stop - start
        query, key, value = _head(qkv[start:stop], head, heads, key_width)
        query_grad, key_grad, value_grad = _head(qkv_grad[start:stop], head, heads, key_width)
        incoming = grad[start:stop, head * value_width : (head + 1) * value_width]
        multiply(query, AS_IS, key, TRANSPOSED, scale, weights[:length, :length])
        multiply(incoming, AS_IS, value, TRANSPOSED, 1.0, slopes[:length, :length])
        for row in range(length):
            weight, slope = weights[row], slopes[row]
            _softmax(weight, length, row + 1 if causal else length)
            row_key, total = dropout_key(seed, (start + row) * heads + head), f32(0)
            for column in range(whole_vectors(length)):
                slope[column] *= weight[column] * dropout_factor(row_key, column, rate)
                total += slope[column]
            for column in range(whole_vectors(length)):
                slope[column] -= weight[column] * total
                weight[column] *= dropout_factor(row_key, column, rate)
        multiply(weights[:length, :length], TRANSPOSED, incoming, AS_IS, 1.0, value_grad)
        multiply(slopes[:length, :length], AS_IS, key, AS_IS, scale, query_grad)
        multiply(slopes[:length, :length], TRANSPOSED, query, AS_IS, scale, key_grad)
