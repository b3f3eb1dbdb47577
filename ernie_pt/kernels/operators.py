"""The few operators that the model calls, and the set of them that is in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from paddle import Tensor

from ernie_pt.kernels.precision import ROUNDED_WEIGHTS
from ernie_pt.kernels.reference import distill, layers, rotary, word_head
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

ATTENTION_KINDS = ("attention", "window_attention", "biased_attention", "long_attention")
"""The calls of `attention` that may reach kernels of their own, and so are checked apart."""
LONG_ROW = 1024
"""The tokens beyond which a row's scores are far too many for a processor's cache."""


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
    feature_gaps: Callable[..., Tensor] = distill.feature_gaps
    score_divergence: Callable[..., Tensor] = distill.score_divergence
    adamw_group: Callable[..., None] = layers.adamw_group
    dropout: Callable[..., Tensor] = layers.dropout
    squared_norm: Callable[..., Tensor] = layers.squared_norm
    linear_gated: Callable[..., Tensor] = layers.linear_gated
    rotate: Callable[..., Tensor] = rotary.rotate
    word_losses: Callable[..., word_head.WordLosses] = word_head.word_losses
    tied_lookup: Callable[..., Tensor] = word_head.tied_lookup

    def fused(self) -> list[str]:
        """Name the operators that are not the plain ones."""
        return [name for name, operator in vars(self).items() if operator is not getattr(PLAIN, name)]


PLAIN = Operators()
"""Plain Paddle, which runs on any device and can be traced."""
ACTIVE = Operators()
"""The set that the model calls. There is one in a process, like Paddle's device; only `using` changes it."""


def attention_kind(rows: Sequences, heads: AttentionSpec, bias: Tensor | None) -> str:
    """Say which of `ATTENTION_KINDS` a call is."""
    if bias is not None:
        return "biased_attention"
    if heads.window is not None:
        return "window_attention"
    return "long_attention" if rows.longest > LONG_ROW else "attention"


def plain(name: str) -> Callable[..., Tensor]:
    """Give the plain form of an operator, or of a kind of attention."""
    return getattr(PLAIN, "attention" if name in ATTENTION_KINDS else name)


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
