"""The update rules, by the name that `--optimizer` gives them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import paddle

from ernie_pt.kernels.operators import ACTIVE
from ernie_pt.kernels.reference.layers import AdamStep, Slot, squared_norm

_LEAST_RECTIFIED_LENGTH = 5


@dataclass(frozen=True)
class UpdateRule:
    apply: Callable[[list[Slot], AdamStep], None]
    """Changes each weight and its two moments in place."""
    epsilon: float
    has_moments: bool = True


def _adamw(slots: list[Slot], step: AdamStep) -> None:
    ACTIVE.adamw_group(slots, step)


def _adamax(slots: list[Slot], step: AdamStep) -> None:
    """Apply Adamax as MT-DNN has it: no bias correction, and weight decay apart from the moments."""
    for weight, gradient, mean, largest in slots:
        gradient = gradient * step.gradient_scale
        mean.scale_(step.betas[0]).add_(gradient * (1 - step.betas[0]))
        paddle.assign(paddle.maximum(largest * step.betas[1], gradient.abs() + step.epsilon), largest)
        weight.subtract_((mean / (largest + step.epsilon) + weight * step.decay) * step.rate)


def _radam(slots: list[Slot], step: AdamStep) -> None:
    """Apply RAdam as MT-DNN has it: momentum alone at first, and weight decay after the move."""
    first, second = (1 - beta**step.number for beta in step.betas)
    longest = 2 / (1 - step.betas[1]) - 1
    length = longest - 2 * step.number * (1 - second) / second  # of the squares' moving average
    if length >= _LEAST_RECTIFIED_LENGTH:
        variance = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        # RAdam adds epsilon before the second moment's bias correction, and AdamW after it.
        rate, epsilon = step.rate * math.sqrt(variance), step.epsilon / math.sqrt(second)
        ACTIVE.adamw_group(slots, replace(step, rate=rate, epsilon=epsilon, decay=0.0))
    else:
        ACTIVE.adamw_group(slots, replace(step, rate=0.0, decay=0.0))  # only the moments change
        for weight, _, mean, _ in slots:
            weight.subtract_(mean * (step.rate / first))
    if step.decay:
        for weight, *_ in slots:
            weight.subtract_(weight * (step.rate * step.decay))


def _sgd(slots: list[Slot], step: AdamStep) -> None:
    """Apply gradient descent without momentum, as MT-DNN does."""
    for weight, gradient, *_ in slots:
        weight.subtract_((gradient * step.gradient_scale + weight * step.decay) * step.rate)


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
    "radam": UpdateRule(_radam, 1e-6),
    "sgd": UpdateRule(_sgd, 0.0, has_moments=False),
    "lamb": UpdateRule(_lamb, 1e-6),
}
