"""A number format together with the operators that suit it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import paddle
from paddle import Tensor, nn

from ernie_pt.kernels.operators import Operators, using
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.kernels.reference.layers import Weight, joined
from ernie_pt.kernels.selection import choose_operators


@dataclass(frozen=True)
class Backend:
    precision: Precision
    operators: Operators

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Run forward passes inside the block, without gradients."""
        with using(self.operators), self.precision.autocast(), paddle.no_grad():
            yield

    def for_fixed_weights(self) -> "Backend":
        """Join weights that stand side by side only once. For a short text, that copy is much of a pass."""
        own_linear = self.operators.linear
        kept: dict[tuple[int, ...], tuple[Tensor, list[Tensor]]] = {}

        def linear(x: Tensor, weight: Weight, bias: Tensor | None, transposed: bool = False) -> Tensor:
            if isinstance(weight, list):
                if (key := tuple(map(id, weight))) not in kept:
                    kept[key] = joined(weight), weight  # holding the parts keeps their ids in use
                weight = kept[key][0]
            return own_linear(x, weight, bias, transposed)

        return replace(self, operators=replace(self.operators, linear=linear))


def choose_backend(wanted_precision: str | None, fused_ops: bool, networks: Sequence[nn.Layer]) -> Backend:
    """Settle the format, and check the fused operators in it for these networks."""
    precision = choose_precision(wanted_precision, fused_ops)
    return Backend(precision, choose_operators(fused_ops, precision, networks))
