"""The update rules, by the name that `--optimizer` gives them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import paddle

from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.layers import AdamStep, Slot, squared_norm


@dataclass(frozen=True)
class UpdateRule:
    apply: Callable[[list[Slot], AdamStep], None]
    """Changes each weight and its two moments in place."""
    epsilon: float


def _adamw(slots: list[Slot], step: AdamStep) -> None:
    ACTIVE.adamw_group(slots, step)


def _adamax(slots: list[Slot], step: AdamStep) -> None:
    """Apply Adamax as MT-DNN has it: no bias correction, and weight decay apart from the moments."""
    for weight, gradient, mean, largest in slots:
        gradient = gradient * step.gradient_scale
        mean.scale_(step.betas[0]).add_(gradient * (1 - step.betas[0]))
        paddle.assign(paddle.maximum(largest * step.betas[1], gradient.abs() + step.epsilon), largest)
        weight.subtract_((mean / (largest + step.epsilon) + weight * step.decay) * step.rate)


def _lamb(slots: list[Slot], step: AdamStep) -> None:
    """Take Adam's direction, scaled so that each matrix moves by the same share of its own size."""
    for weight, gradient, mean, square in slots:
        if weight.ndim < 2:  # biases start at zero, so they and the norms take Adam's own step
            ACTIVE.adamw(weight, gradient, mean, square, step)
            continue
        move = weight * -step.decay
        ACTIVE.adamw(move, gradient, mean, square, replace(step, rate=1.0, decay=0.0))
        size, move_size = squared_norm(weight), squared_norm(move)
        trust = paddle.where(paddle.minimum(size, move_size) > 0, (size / move_size).sqrt(), paddle.ones([]))
        weight.add_(move * (step.rate * trust))


RULES = {
    "adamw": UpdateRule(_adamw, 1e-8),
    "adamax": UpdateRule(_adamax, 1e-6),
    "lamb": UpdateRule(_lamb, 1e-6),
}
