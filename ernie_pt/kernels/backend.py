"""A number format together with the operators that suit it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import paddle
from paddle import nn

from ernie_pt.kernels.operators import Operators, using
from ernie_pt.kernels.precision import Precision, choose_precision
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


def choose_backend(wanted_precision: str | None, fused_ops: bool, networks: Sequence[nn.Layer]) -> Backend:
    """Settle the format, and check the fused operators in it for these networks."""
    precision = choose_precision(wanted_precision, fused_ops)
    return Backend(precision, choose_operators(fused_ops, precision, networks))
