"""What a probe is, its random inputs, and the shapes at which it runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.sequences import AttentionSpec

Operator = Callable[..., Any]
_MOST_WORDS = 2048


class Draw:
    """Draws the same random tensors in every probe, and lists those that take a gradient."""

    def __init__(self, activation_type: str) -> None:
        self.activation_type = activation_type
        self.inputs: list[Tensor] = []
        self._random = np.random.default_rng(0)

    def constant(self, *shape: int) -> Tensor:
        return paddle.to_tensor(self._random.standard_normal(shape, np.float32))

    def __call__(self, *shape: int) -> Tensor:
        self.inputs.append(self.constant(*shape))
        self.inputs[-1].stop_gradient = False
        return self.inputs[-1]

    def activation(self, *shape: int) -> Tensor:
        """Draw an input in the type that a matmul would give it."""
        return self(*shape).astype(self.activation_type)


@dataclass(frozen=True)
class Probe:
    call: Callable[[Operator, Draw], Tensor]
    with_same_mask: Callable[[list[np.ndarray]], Operator] | None = None
    """For a call with dropout: reads the mask off its output and gradients, and gives a reference with it."""


@dataclass(frozen=True)
class Shapes:
    """The sizes to probe. A GPU runs other kernels at other sizes."""

    dense: frozenset[tuple[int, int]]
    """The inputs and outputs of dense layers."""
    tables: frozenset[tuple[int, int]]
    """The rows and width of embedding tables, which a word head multiplies by."""
    norms: frozenset[int]
    heads: frozenset[AttentionSpec]
    """Without windows, which have probes of their own."""
    long_row: int = 15

    @classmethod
    def of(cls, *networks: nn.Layer) -> "Shapes":
        """List the sizes of these networks' layers, and the small ones for each kind that they lack."""
        layers = [layer for network in networks for layer in network.sublayers(include_self=True)]

        def weights(kind: type[nn.Layer]) -> list[tuple[int, ...]]:
            return [
                tuple(each.weight.shape) for each in layers if isinstance(each, kind) and each.parameters()
            ]

        heads = [each.heads for each in layers if isinstance(getattr(each, "heads", None), AttentionSpec)]
        # A large vocabulary is cut short, to a size that is as well or as badly aligned.
        tables = [(min(rows, _MOST_WORDS + rows % 64), width) for rows, width in weights(nn.Embedding)]
        return cls(
            frozenset((inputs, outputs) for inputs, outputs in weights(nn.Linear)) or SMALL_SHAPES.dense,
            frozenset(tables) or SMALL_SHAPES.tables,
            frozenset(width for (width,) in weights(nn.LayerNorm) if width > 2) or SMALL_SHAPES.norms,
            frozenset(replace(each, window=None) for each in heads) or SMALL_SHAPES.heads,
            long_row=141,  # more than one tile of an attention kernel
        )


SMALL_SHAPES = Shapes(
    dense=frozenset({(64, 32)}),
    tables=frozenset({(35, 64)}),
    norms=frozenset({64}),
    heads=frozenset(AttentionSpec(2, 64, 64, causal) for causal in (False, True)),
)
