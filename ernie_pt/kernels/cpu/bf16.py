"""Dense layers whose matmuls read bf16 and sum in fp32. What the backward pass needs is saved in bf16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.base.framework import EagerParamBase

from ernie_pt.kernels.cpu import onednn
from ernie_pt.kernels.cpu.dense import Dense
from ernie_pt.kernels.cpu.jit import rowwise
from ernie_pt.kernels.cpu.native import matrix, parts_for, run_parts
from ernie_pt.kernels.cpu.word_head import word_losses
from ernie_pt.kernels.precision import ROUNDED_WEIGHTS

_TILE_ROWS = 32


class Bf16Dense(Dense):
    """The dense operators in bf16, on oneDNN."""

    dtype = paddle.bfloat16

    def multiply(
        self, a: NDArray[Any], b: NDArray[Any], out: NDArray[np.float32], bias: NDArray[np.float32] | None
    ) -> None:
        onednn.multiply(a, b, out, bias)

    def padded(self, rows: int) -> int:
        """Round a row count up to one of 32 sizes for each doubling; zero rows fill the gap.

        Token counts vary, and oneDNN compiles a matmul for each shape. The size depends on `rows` alone,
        which keeps a resumed run exact.
        """
        step = max(_TILE_ROWS, 2 ** rows.bit_length() // 64)
        return max(1, -(-rows // step)) * step

    def operand(self, x: Tensor) -> Tensor:
        source = matrix(x)
        operand = self.blank(*source.shape)
        run_parts(rowwise.copy, parts_for(x), source, 0, self.array(operand), 0, source.shape[1])
        return operand

    def converted(self, source: NDArray[np.float32], pad: bool = True) -> NDArray[Any]:
        out = self.array(self.blank(*source.shape) if pad else paddle.empty(source.shape, self.dtype))
        run_parts(rowwise.copy, parts_for(source), source, 0, out, 0, source.shape[1])
        return out

    def weight_operand(self, parts: list[Tensor]) -> Tensor:
        """Round the weights to bf16. A parameter's copy is kept until the next update."""
        if not all(isinstance(part, EagerParamBase) for part in parts):
            return self.joined(parts)
        key = tuple(map(id, parts))
        if key not in ROUNDED_WEIGHTS:
            ROUNDED_WEIGHTS[key] = self.joined(parts), parts  # holding `parts` keeps their ids in use
        return ROUNDED_WEIGHTS[key][0]


def candidates() -> dict[str, Callable[..., Any]]:
    """List the bf16 operators by name, for `selection` to check."""
    dense = Bf16Dense()
    named = {each.__name__: each for each in (dense.linear, dense.linear_activation, dense.linear_gated)}
    return named | {"word_losses": partial(word_losses, dense)}
