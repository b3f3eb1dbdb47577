"""The few operators that the model calls, and the set of them that is in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from paddle import Tensor

from ernie_pt.kernels.precision import ROUNDED_WEIGHTS
from ernie_pt.kernels.reference import distill as distill_reference
from ernie_pt.kernels.reference import layers as reference


@dataclass
class Operators:
    linear: Callable[..., Tensor] = reference.linear
    linear_activation: Callable[..., Tensor] = reference.linear_activation
    layer_norm: Callable[..., Tensor] = reference.layer_norm
    residual_norm: Callable[..., Tensor] = reference.residual_norm
    attention: Callable[..., Tensor] = reference.attention
    cross_entropy: Callable[..., Tensor] = reference.cross_entropy
    adamw: Callable[..., None] = reference.adamw
    soft_cross_entropy: Callable[..., Tensor] = distill_reference.soft_cross_entropy
    feature_gaps: Callable[..., Tensor] = distill_reference.feature_gaps
    score_divergence: Callable[..., Tensor] = distill_reference.score_divergence
    adamw_group: Callable[..., None] = reference.adamw_group
    dropout: Callable[..., Tensor] = reference.dropout
    squared_norm: Callable[..., Tensor] = reference.squared_norm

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
