"""The few operators that the model calls, and the set of them that is in use."""

from collections.abc import Callable
from dataclasses import dataclass

from paddle import Tensor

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


PLAIN = Operators()
"""For graphs that Paddle traces."""
ACTIVE = Operators()
"""One set a process, like Paddle's device. `selection.use_fused_operators` fills it."""
