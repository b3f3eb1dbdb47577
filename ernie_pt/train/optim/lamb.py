"""LAMB: Adam's direction, scaled so that each matrix moves by the same share of its own size."""

from dataclasses import replace

import paddle
from paddle import Tensor

from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.layers import AdamStep, squared_norm

LAMB_EPSILON = 1e-6


def lamb(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step: AdamStep) -> None:
    if weight.ndim < 2:  # biases start at zero, so they and the norms take Adam's own step
        ACTIVE.adamw(weight, gradient, mean, square, step)
        return
    move = weight * -step.decay
    ACTIVE.adamw(move, gradient, mean, square, replace(step, rate=1.0, decay=0.0))
    size, move_size = squared_norm(weight), squared_norm(move)
    trust = paddle.where(paddle.minimum(size, move_size) > 0, (size / move_size).sqrt(), paddle.ones([]))
    weight.add_(move * (step.rate * trust))
