"""Attention a tile of scores at a time, for windows, a bias and long rows.

The softmax runs on from tile to tile (Dao et al. 2022), so the scores stay in the cache, and the tiles that
no query sees are never computed. A query sees the keys from `behind` before it to `ahead` after it.
"""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from ernie_pt.kernels.cpu.jit.attention import mask_scores, multiply
from ernie_pt.kernels.cpu.jit.scalar import (
    dropout_factor,
    dropout_key,
    exp,
    kernel,
    largest,
    subroutine,
    whole_vectors,
)
from ernie_pt.kernels.cpu.native import AS_IS, TRANSPOSED

_KEYS = 512  # in a tile


@subroutine
def _tile(queries: int) -> Array:
    return np.zeros((queries, _KEYS + 16), f32)  # rows a power of two apart would share cache sets


@subroutine
def _keys_seen(first: int, stop: int, length: int, behind: int, ahead: int) -> tuple[int, int]:
    """Give the range of keys that the queries from `first` to `stop` see."""
    return max(0, first - behind), min(length, stop + ahead)


@subroutine
def _columns(head: int, heads: int, key_width: int, value_width: int) -> tuple[int, int, int]:
    """Give the first columns of a head's queries, keys and values."""
    return head * key_width, (heads + head) * key_width, 2 * heads * key_width + head * value_width


@subroutine
def _prepare(scores: Array, bias: Array, head: int, query: int, left: int, right: int, seen: tuple) -> None:
    """Add the bias to a query's scores for the keys from `left` to `right`, and mask those not `seen`."""
    count = right - left
    if len(bias):
        added = bias[head, query, left:right]
        for column in range(count):
            scores[column] += added[column]
    mask_scores(scores, 0, min(seen[0] - left, count))
    mask_scores(scores, max(0, min(seen[1] - left, count)), whole_vectors(count))


@kernel
def forward(
    part: int, parts: int, qkv: Array, bias: Array, bounds: Array, heads: int, key_width: int, behind: int,
    ahead: int, queries: int, rate: float, seed: int, out: Array, log_totals: Array,
) -> None:  # fmt: skip
    """Attend, `queries` at a time, and keep the logarithm of each softmax's denominator."""
    weights, value_width = _tile(queries), out.shape[1] // heads
    mixed, tops, totals = (
        np.empty((queries, value_width), f32),
        np.empty(queries, f32),
        np.empty(queries, f32),
    )
    for task in range(part, (bounds.size - 1) * heads, parts):
        start, stop, head = bounds[task // heads], bounds[task // heads + 1], task % heads
        length, tokens = stop - start, qkv[start:stop]
        q, k, v = _columns(head, heads, key_width, value_width)
        for first in range(0, length, queries):
            count = min(queries, length - first)
            query = tokens[first : first + count, q : q + key_width]
            mixed.fill(0)
            tops.fill(-1e30)
            totals.fill(0)
            lowest, end = _keys_seen(first, first + count, length, behind, ahead)
            for left in range(lowest, end, _KEYS):
                right = min(left + _KEYS, end)
                tile, width = weights[:count, : right - left], whole_vectors(right - left)
                multiply(
                    query, AS_IS, tokens[left:right, k : k + key_width], TRANSPOSED, key_width**-0.5, tile
                )
                for row in range(count):
                    weight, at = weights[row], first + row
                    _prepare(weight, bias, head, at, left, right, (at - behind, at + ahead + 1))
                    top, total = max(tops[row], largest(weight[:width])), f32(0)
                    for column in range(width):
                        weight[column] = exp(weight[column] - top)
                        total += weight[column]
                    fade = exp(tops[row] - top)  # of what the tiles before gave
                    tops[row], totals[row] = top, totals[row] * fade + total
                    for column in range(value_width):
                        mixed[row, column] *= fade
                    if rate > 0:
                        row_key = dropout_key(seed, (start + at) * heads + head)
                        for column in range(width):
                            weight[column] *= dropout_factor(row_key, left + column, rate)
                multiply(tile, AS_IS, tokens[left:right, v : v + value_width], AS_IS, 1.0, mixed[:count], 1.0)
            for row in range(count):
                target, share = out[start + first + row, head * value_width :], f32(1) / totals[row]
                for column in range(value_width):
                    target[column] = mixed[row, column] * share
                log_totals[head, start + first + row] = tops[row] + np.log(totals[row])


@kernel
def backward(
    part: int, parts: int, qkv: Array, bias: Array, bounds: Array, heads: int, key_width: int, behind: int,
    ahead: int, queries: int, rate: float, seed: int, out: Array, log_totals: Array, grad: Array,
    qkv_grad: Array, bias_grad: Array,
) -> None:  # fmt: skip
    """Add to `qkv_grad`, and to `bias_grad` if it has heads, in which case `parts` must divide them."""
    weights, slopes, levels = _tile(queries), _tile(queries), np.empty(queries, f32)
    value_width, scale = out.shape[1] // heads, key_width**-0.5
    for task in range(part, (bounds.size - 1) * heads, parts):
        start, stop, head = bounds[task // heads], bounds[task // heads + 1], task % heads
        length, tokens, sums = stop - start, qkv[start:stop], qkv_grad[start:stop]
        (q, k, v), o = _columns(head, heads, key_width, value_width), head * value_width
        for first in range(0, length, queries):
            count = min(queries, length - first)
            query = tokens[first : first + count, q : q + key_width]
            incoming = grad[start + first : start + first + count, o : o + value_width]
            for row in range(count):
                mixed, mixed_grad, level = out[start + first + row, o:], grad[start + first + row, o:], f32(0)
                for column in range(value_width):
                    level += mixed[column] * mixed_grad[column]
                levels[row] = level
            lowest, end = _keys_seen(first, first + count, length, behind, ahead)
            for left in range(lowest, end, _KEYS):
                right = min(left + _KEYS, end)
                key, value = tokens[left:right, k : k + key_width], tokens[left:right, v : v + value_width]
                tile, tile_grad = weights[:count, : right - left], slopes[:count, : right - left]
                multiply(query, AS_IS, key, TRANSPOSED, scale, tile)
                multiply(incoming, AS_IS, value, TRANSPOSED, 1.0, tile_grad)
                for row in range(count):
                    weight, slope, at = weights[row], slopes[row], first + row
                    _prepare(weight, bias, head, at, left, right, (at - behind, at + ahead + 1))
                    log_total, level = log_totals[head, start + at], levels[row]
                    row_key = dropout_key(seed, (start + at) * heads + head)
                    for column in range(whole_vectors(right - left)):
                        share = exp(weight[column] - log_total)
                        kept = share * dropout_factor(row_key, left + column, rate) if rate > 0 else share
                        weight[column], slope[column] = kept, slope[column] * kept - share * level
                    if len(bias_grad):
                        target = bias_grad[head, at, left:right]
                        for column in range(right - left):
                            target[column] += slope[column]
                multiply(tile, TRANSPOSED, incoming, AS_IS, 1.0, sums[left:right, v : v + value_width], 1.0)
                multiply(tile_grad, TRANSPOSED, query, AS_IS, scale, sums[left:right, k : k + key_width], 1.0)
                multiply(
                    tile_grad, AS_IS, key, AS_IS, scale, sums[first : first + count, q : q + key_width], 1.0
                )
