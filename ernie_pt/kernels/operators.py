"""The few operators that the model calls, and the set of them that is in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from paddle import Tensor

from ernie_pt.kernels.precision import ROUNDED_WEIGHTS
from ernie_pt.kernels.reference import distill, layers, rotary


@dataclass
class Operators:
    """One implementation of each operator, by default the plain one."""

    linear: Callable[..., Tensor] = layers.linear
    linear_activation: Callable[..., Tensor] = layers.linear_activation
    layer_norm: Callable[..., Tensor] = layers.layer_norm
    residual_norm: Callable[..., Tensor] = layers.residual_norm
    attention: Callable[..., Tensor] = layers.attention
    cross_entropy: Callable[..., Tensor] = layers.cross_entropy
    adamw: Callable[..., None] = layers.adamw
    soft_cross_entropy: Callable[..., Tensor] = distill.soft_cross_entropy
    feature_gaps: Callable[..., Tensor] = distill.feature_gaps
    score_divergence: Callable[..., Tensor] = distill.score_divergence
    adamw_group: Callable[..., None] = layers.adamw_group
    dropout: Callable[..., Tensor] = layers.dropout
    squared_norm: Callable[..., Tensor] = layers.squared_norm
    linear_gated: Callable[..., Tensor] = layers.linear_gated
    rotate: Callable[..., Tensor] = rotary.rotate

    def fused(self) -> list[str]:
        """Name the operators that are not the plain ones."""
        return [name for name, operator in vars(self).items() if operator is not getattr(PLAIN, name)]


PLAIN = Operators()
"""Plain Paddle, which runs on any device and can be traced."""
ACTIVE = Operators()
"""The set that the model calls. There is one in a process, like Paddle's device; only `using` changes it."""


@contextmanager
def using(operators: Operators) -> Iterator[None]:
    """Make `operators` the active set inside the block."""
    before = replace(ACTIVE)
    _activate(operators)
    try:
        yield
    finally:
        _activate(before)


def _activate(operators: Operators) -> None:
    vars(ACTIVE).update(vars(operators))
    ROUNDED_WEIGHTS.clear()
