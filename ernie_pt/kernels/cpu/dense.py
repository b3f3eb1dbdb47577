"""Dense layers in fp32 or bf16. Inputs, outputs and gradients are fp32; only the matmuls' operands differ."""

import math
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle import Tensor
from paddle.autograd import PyLayer

from ernie_pt.kernels.cpu.jit import gated, rowwise, scalar
from ernie_pt.kernels.cpu.native import matrix, multiply, parts_for, run_parts, view
from ernie_pt.kernels.reference.layers import Weight

_ACTIVATIONS = {"relu": scalar.RELU, "gelu": scalar.GELU, "gelu_tanh": scalar.GELU_TANH}


class Dense:
    """The operators in fp32, on MKL. `bf16.py` overrides how operands are stored and multiplied."""

    dtype = paddle.float32

    def linear(self, x: Tensor, weight: Weight, bias: Tensor | None, transposed: bool = False) -> Tensor:
        return self._apply(x, weight, bias, transposed, None)

    def linear_activation(self, x: Tensor, weight: Weight, bias: Tensor | None, activation: str) -> Tensor:
        return self._apply(x, weight, bias, False, _ACTIVATIONS[activation])

    def linear_gated(self, x: Tensor, weight: Weight, bias: Tensor | None, activation: str) -> Tensor:
        return self._apply(x, weight, bias, False, _ACTIVATIONS[activation], is_gated=True)

    def _apply(
        self,
        x: Tensor,
        weight: Weight,
        bias: Tensor | None,
        transposed: bool,
        kind: int | None,
        is_gated: bool = False,
    ) -> Tensor:
        parts = [each.contiguous() for each in (weight if isinstance(weight, list) else [weight])]
        learned = parts if bias is None else [*parts, bias.contiguous()]
        settings = (self, len(parts), transposed, kind, is_gated, paddle.is_grad_enabled())
        return _Product.apply(settings, x.contiguous(), *learned)

    def padded(self, rows: int) -> int:
        """Give the number of rows in an operand that holds `rows` tokens."""
        return rows

    def array(self, operand: Tensor) -> NDArray[Any]:
        return matrix(operand, self.dtype)

    def blank(self, rows: int, width: int) -> Tensor:
        """Allocate an operand with zeros for padding, and its first `rows` still to be written."""
        operand = paddle.empty([self.padded(rows), width], self.dtype)
        self.array(operand)[rows:] = 0
        return operand

    def operand(self, x: Tensor) -> Tensor:
        """Convert an input to the form that the matmul reads."""
        return x

    def converted(self, source: NDArray[np.float32], pad: bool = True) -> NDArray[Any]:
        """Do what `operand` does, for an array."""
        return source

    def weight_operand(self, parts: list[Tensor]) -> Tensor:
        """Convert weights that stand side by side to the form that the matmul reads."""
        return parts[0] if len(parts) == 1 else self.joined(parts)

    def joined(self, parts: list[Tensor]) -> Tensor:
        """Copy matrices side by side into one operand."""
        widths = [part.shape[1] for part in parts]
        operand = paddle.empty([parts[0].shape[0], sum(widths)], self.dtype)
        target = self.array(operand)
        for index, part in enumerate(parts):
            source = view(part, len(target), widths[index])
            run_parts(rowwise.copy, parts_for(part), source, 0, target, sum(widths[:index]), widths[index])
        return operand

    def product(self, a: NDArray[Any], b: NDArray[Any], bias: NDArray[np.float32] | None = None) -> Tensor:
        out = paddle.empty([len(a), b.shape[1]], "float32")
        self.multiply(a, b, matrix(out), bias)
        return out

    def multiply(
        self, a: NDArray[Any], b: NDArray[Any], out: NDArray[np.float32], bias: NDArray[np.float32] | None
    ) -> None:
        multiply(a, b, out)
        if bias is not None:
            run_parts(rowwise.add_bias, parts_for(out), out, bias)


class _Product(PyLayer):
    """A matmul with an optional bias, activation and gate."""

    @staticmethod
    def forward(
        ctx: Any, settings: tuple[Dense, int, bool, int | None, bool, bool], x: Tensor, *learned: Tensor
    ) -> Tensor:
        dense, count, transposed, kind, ctx.is_gated, for_training = settings
        parts, biases = list(learned[:count]), learned[count:]
        if any(part.ndim != 2 for part in parts) or parts[0].shape[1 if transposed else 0] != x.shape[-1]:
            raise ValueError(f"a weight of shape {list(parts[0].shape)} does not fit {list(x.shape)}")
        ctx.dense, ctx.transposed, ctx.shape = dense, transposed, list(x.shape)
        ctx.widths = [part.shape[1] for part in parts]
        ctx.wanted = [not each.stop_gradient for each in (x, *learned)]

        saved = [dense.operand(x), dense.weight_operand(parts)]
        inputs, weight = map(dense.array, saved)
        weight = weight.T if transposed else weight
        bias = view(biases[0], weight.shape[1]) if biases else None
        out = dense.product(inputs, weight, bias if kind is None or ctx.is_gated else None)
        out = _shaped(out, [*ctx.shape[:-1], weight.shape[1]])
        if kind is not None:
            values = matrix(out)
            saved.append(paddle.empty([len(values) if for_training else 0, weight.shape[1]], dense.dtype))
            slopes = dense.array(saved[-1])
            if ctx.is_gated:
                out = _gate(out, kind, slopes)
            else:
                bias = np.zeros(weight.shape[1], np.float32) if bias is None else bias
                run_parts(rowwise.activate, parts_for(out), values, bias, kind, slopes)
        ctx.save_for_backward(*saved)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        dense, count = ctx.dense, len(ctx.widths)
        inputs, weight, *slopes = map(dense.array, ctx.saved_tensor())
        has_bias = len(ctx.wanted) > 1 + count
        if ctx.is_gated:
            incoming, sums = _gate_gradient(dense, grad.contiguous(), *slopes)
        else:
            incoming, sums = _output_gradient(dense, grad.contiguous(), slopes, has_bias)
        gradients: list[Tensor | None] = [None] * len(ctx.wanted)
        if ctx.wanted[0]:
            gradients[0] = _shaped(dense.product(incoming, weight if ctx.transposed else weight.T), ctx.shape)
        if any(ctx.wanted[1 : 1 + count]):
            factors = (incoming.T, inputs) if ctx.transposed else (inputs.T, incoming)
            gradients[1 : 1 + count] = _split(dense.product(*factors), ctx.widths)
        if has_bias:
            gradients[-1] = paddle.to_tensor(sums.sum(axis=0))
        # Paddle refuses a gradient for a frozen input.
        return tuple(each if wanted else None for each, wanted in zip(gradients, ctx.wanted, strict=True))


def _output_gradient(
    dense: Dense, grad: Tensor, slopes: list[NDArray[Any]], has_bias: bool
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Compute, in one pass, the gradient before the activation as an operand, and its column sums by part."""
    source = matrix(grad)
    sums = np.zeros((parts_for(grad), source.shape[1]), np.float32)
    if not slopes and dense.dtype == grad.dtype:
        if has_bias:
            run_parts(rowwise.column_sums, len(sums), source, sums)
        return source, sums
    operand = dense.array(dense.blank(*source.shape))
    run_parts(
        rowwise.activate_backward, len(sums), source, slopes[0] if slopes else operand[:0], operand, sums
    )
    return operand, sums


def _gate(product: Tensor, kind: int, slopes: NDArray[Any]) -> Tensor:
    *leading, width = product.shape
    if width % 2:
        raise ValueError(f"a gate needs an even number of outputs, not {width}")
    out = paddle.empty([*leading, width // 2], "float32")
    run_parts(gated.forward, parts_for(product), matrix(product), kind, matrix(out), slopes)
    return out


def _gate_gradient(
    dense: Dense, grad: Tensor, slopes: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Do for a gate what `_output_gradient` does for an activation."""
    operand = dense.array(dense.blank(*slopes.shape))
    sums = np.zeros((parts_for(grad), slopes.shape[1]), np.float32)
    run_parts(gated.backward, len(sums), matrix(grad), slopes, operand, sums)
    return operand, sums


def _shaped(padded: Tensor, shape: list[int]) -> Tensor:
    """Drop the padding rows and reshape, without a copy."""
    rows = math.prod(shape[:-1])
    if not rows:  # Paddle calls an empty slice not contiguous
        return paddle.empty(shape, "float32")
    real = padded if padded.shape[0] == rows else padded[:rows]
    return real if len(shape) == 2 else real.reshape(shape)


def _split(joined: Tensor, widths: list[int]) -> list[Tensor]:
    """Copy a matrix's columns into tensors of these widths."""
    if len(widths) == 1:
        return [joined]
    source = matrix(joined)
    parts = [paddle.empty([len(source), width], "float32") for width in widths]
    for index, part in enumerate(parts):
        run_parts(rowwise.copy, parts_for(part), source, sum(widths[:index]), matrix(part), 0, widths[index])
    return parts
