"""Adamax as MT-DNN has it: no bias correction, and weight decay apart from the moments."""

import paddle
from paddle import Tensor

from ernie_pt.kernels.reference.layers import AdamStep

ADAMAX_EPSILON = 1e-6


def adamax(weight: Tensor, gradient: Tensor, mean: Tensor, largest: Tensor, step: AdamStep) -> None:
    gradient = gradient * step.gradient_scale
    mean.scale_(step.betas[0]).add_(gradient * (1 - step.betas[0]))
    paddle.assign(paddle.maximum(largest * step.betas[1], gradient.abs() + step.epsilon), largest)
    weight.subtract_((mean / (largest + step.epsilon) + weight * step.decay) * step.rate)
