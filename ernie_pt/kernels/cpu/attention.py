"""The CPU's attention and rotary kernels as Paddle operators with gradients."""

from functools import lru_cache
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu.jit import attention as whole
from ernie_pt.kernels.cpu.jit import rotary
from ernie_pt.kernels.cpu.jit import tiled_attention as tiled
from ernie_pt.kernels.cpu.native import matrix, parts_for, row_bounds, run_parts, view
from ernie_pt.kernels.cpu.seeds import rate_and_seed
from ernie_pt.kernels.operators import attention_kind
from ernie_pt.kernels.reference.rotary import frequencies
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

_QUERIES, _WINDOW_QUERIES = 192, 64  # in a tile; with a window, fewer compute fewer scores that are masked
_NO_BIAS = np.empty((0, 0, 0), np.float32)


def attention(
    qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, bias: Tensor | None = None
) -> Tensor:
    if attention_kind(rows, heads, bias) == "attention":
        return _Whole.apply(qkv.contiguous(), rows, heads, rate)
    return _Tiled.apply(qkv.contiguous(), rows, heads, rate, *([] if bias is None else [bias.contiguous()]))


def rotate(qkv: Tensor, rows: Sequences, heads: AttentionSpec, theta: float) -> Tensor:
    return _Rotate.apply(qkv.contiguous(), rows, heads, theta)


def _joined(qkv: Tensor, rows: Sequences, heads: AttentionSpec) -> NDArray[np.float32]:
    """View the queries, keys and values, which must have the shape that `rows` and `heads` give."""
    if min(heads.count, heads.key_width, heads.value_width) < 1:
        raise ValueError(f"{heads} has a size below 1")
    return view(qkv, int(rows.bounds[-1]), heads.count * (2 * heads.key_width + heads.value_width))


class _Whole(PyLayer):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float) -> Tensor:
        flat = _joined(qkv, rows, heads)
        ctx.settings = (row_bounds(rows), heads.count, heads.key_width, heads.causal, *rate_and_seed(rate))
        ctx.save_for_backward(qkv)
        ctx.shape = (len(flat), heads.count * heads.value_width)
        out = paddle.empty(ctx.shape)
        run_parts(whole.forward, parts_for(qkv), flat, *ctx.settings, matrix(out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (qkv,) = ctx.saved_tensor()
        out = paddle.empty(qkv.shape)
        operands = (matrix(qkv), *ctx.settings, view(grad.contiguous(), *ctx.shape), matrix(out))
        run_parts(whole.backward, parts_for(qkv), *operands)
        return out


class _Tiled(PyLayer):
    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, *bias: Tensor
    ) -> Tensor:
        flat = _joined(qkv, rows, heads)
        for shape in (each.shape for each in bias):
            if len(shape) != 3 or shape[0] != heads.count or min(shape[1:]) < rows.longest:
                raise ValueError(
                    f"expected a bias for {heads.count} heads of {rows.longest} tokens, not {shape}"
                )
        tiles = (*heads.reach(rows), _QUERIES if heads.window is None else _WINDOW_QUERIES)
        ctx.settings = (row_bounds(rows), heads.count, heads.key_width, *tiles, *rate_and_seed(rate))
        ctx.wanted = [not each.stop_gradient for each in (qkv, *bias)]
        out = paddle.empty([len(flat), heads.count * heads.value_width])
        log_totals = paddle.empty([heads.count, len(flat)])
        results = (matrix(out), matrix(log_totals))
        run_parts(tiled.forward, parts_for(qkv), flat, _by_head(*bias), *ctx.settings, *results)
        ctx.save_for_backward(qkv, out.detach(), log_totals, *bias)  # `out` itself would refer to `ctx`
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        qkv, out, log_totals, *bias = ctx.saved_tensor()
        qkv_grad, parts = paddle.zeros(qkv.shape), parts_for(qkv)
        bias_grad = [paddle.zeros(each.shape) if ctx.wanted[1] else None for each in bias]
        while any(ctx.wanted[1:]) and len(log_totals) % parts:  # so that one part adds to a head's bias
            parts -= 1
        known = (matrix(out), matrix(log_totals), view(grad.contiguous(), *out.shape))
        results = (matrix(qkv_grad), _by_head(*bias_grad))
        run_parts(tiled.backward, parts, matrix(qkv), _by_head(*bias), *ctx.settings, *known, *results)
        return qkv_grad if ctx.wanted[0] else None, *bias_grad


def _by_head(bias: Tensor | None = None) -> NDArray[np.float32]:
    return _NO_BIAS if bias is None else view(bias, *bias.shape)


class _Rotate(PyLayer):
    @staticmethod
    def forward(ctx: Any, qkv: Tensor, rows: Sequences, heads: AttentionSpec, theta: float) -> Tensor:
        ctx.rows, ctx.heads = rows, heads
        ctx.tables = _turns(2 ** (rows.longest - 1).bit_length(), heads.key_width, theta)
        return _turned(qkv, rows, heads, *ctx.tables[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _turned(grad.contiguous(), ctx.rows, ctx.heads, *ctx.tables[::2])


def _turned(qkv: Tensor, rows: Sequences, heads: AttentionSpec, *tables: NDArray[np.float32]) -> Tensor:
    flat, out = _joined(qkv, rows, heads), paddle.empty(qkv.shape)
    run_parts(rotary.rotate, parts_for(qkv), flat, rows.positions, heads.count, *tables, matrix(out))
    return out


@lru_cache(maxsize=16)
def _turns(length: int, width: int, theta: float) -> NDArray[np.float32]:
    """Tabulate each position's cosines, its sines, and the sines that turn it back."""
    angles = np.outer(np.arange(length, dtype=np.float32), frequencies(width, theta)).astype(float)
    return np.array([np.cos(angles), np.sin(angles), -np.sin(angles)], np.float32)
