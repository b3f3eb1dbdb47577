"""The kernels of distillation as Paddle operators, under the names and signatures of their reference."""

from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu.jit import distill
from ernie_pt.kernels.cpu.native import parts_for, row_bounds, run_parts, view
from ernie_pt.kernels.reference.distill import FEATURE_EPSILON, MapPairs
from ernie_pt.kernels.sequences import Sequences

Matrix = NDArray[np.float32]


class _FeatureGaps(PyLayer):
    @staticmethod
    def forward(ctx: Any, states: Tensor, teacher: Matrix) -> Tensor:
        rows, width = teacher.shape
        ctx.operands = (view(states, rows, width), teacher, np.float32(FEATURE_EPSILON))
        out = np.empty((rows, 3), np.float32)
        run_parts(distill.feature_gaps, parts_for(states), *ctx.operands, out[:0], out)
        return paddle.to_tensor(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        out = paddle.empty(ctx.operands[0].shape)
        operands = (*ctx.operands, view(grad.contiguous(), out.shape[0], 3), view(out, *out.shape))
        run_parts(distill.feature_gaps, parts_for(out), *operands)
        return out


class _ScoreDivergence(PyLayer):
    """The divergence of attention weights. It is one number, so `forward` also finds its gradient."""

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, teacher: Matrix, rows: Sequences, pairs: MapPairs, causal: bool
    ) -> Tensor:
        heads = np.array([
            [
                *(own.queries + head * own.width, own.keys + head * own.width, own.width),
                *(goal.queries + head * goal.width, goal.keys + head * goal.width, goal.width, own.count),
            ]
            for own, goal in pairs
            for head in range(own.count)
        ])  # fmt: skip
        flat = view(qkv, len(teacher), qkv.shape[-1])
        for columns, (queries, keys, widths) in ((flat, heads.T[:3]), (teacher, heads.T[3:6])):
            lowest = min(queries.min(), keys.min(), widths.min() - 1)
            if lowest < 0 or (np.maximum(queries, keys) + widths).max() > columns.shape[1]:
                raise ValueError(f"a head lies beyond the {columns.shape[1]} columns")
        bounds = row_bounds(rows)
        losses, ctx.slopes = np.zeros(len(bounds) - 1), paddle.zeros(qkv.shape)
        operands = (flat, teacher, bounds, heads, causal, losses, view(ctx.slopes, *flat.shape))
        run_parts(distill.score_divergence, parts_for(qkv), *operands)
        return paddle.to_tensor(losses.sum(), "float32")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.slopes * grad.item()


def feature_gaps(states: Tensor, teacher_states: Tensor) -> Tensor:
    return _FeatureGaps.apply(states.contiguous(), view(teacher_states.contiguous(), *states.shape))


def score_divergence(
    qkv: Tensor, teacher_qkv: Tensor, rows: Sequences, pairs: MapPairs, causal: bool
) -> Tensor:
    teacher = view(teacher_qkv.contiguous(), int(rows.bounds[-1]), teacher_qkv.shape[-1])
    return _ScoreDivergence.apply(qkv.contiguous(), teacher, rows, pairs, causal)


OPERATORS = (feature_gaps, score_divergence)
