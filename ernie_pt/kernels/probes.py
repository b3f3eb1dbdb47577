"""Compares a fused operator with the plain one on small inputs, in output and gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from ernie_pt.kernels.operators import PLAIN
from ernie_pt.kernels.precision import Precision
from ernie_pt.kernels.reference.distill import ScoreMaps
from ernie_pt.kernels.reference.layers import AdamStep
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

Operator = Callable[..., Any]
# As a share of the largest reference value. GPUs may run fp32 matmuls with a 10-bit mantissa.
TOLERANCE = {"fp32": 3e-3, "fp16": 1e-2, "bf16": 5e-2}


def find_fault(name: str, candidate: Operator, precision: Precision) -> str | None:
    """Say how `candidate` differs from the plain operator `name`, or return None if it does not."""
    try:
        return _compare(name, candidate, precision)
    except Exception as error:  # a missing kernel shows as almost any kind of error
        return brief(error)


def _compare(name: str, candidate: Operator, precision: Precision) -> str | None:
    for probe in _PROBES[name]:
        expected = _observe(probe, getattr(PLAIN, name), Precision())
        found = _observe(probe, candidate, precision)
        for index, (wanted, got) in enumerate(zip(expected, found, strict=True)):
            error = np.abs(wanted - got).max() / np.abs(wanted).max()
            if wanted.shape != got.shape or not error <= TOLERANCE[precision.name]:
                return f"its {'gradient' if index else 'output'} is off by {error:.1e}"
    return None


def _observe(probe: Callable[..., Tensor], operator: Operator, precision: Precision) -> list[np.ndarray]:
    """Return the output on fixed random inputs, then the gradient of each input."""
    random = np.random.default_rng(0)
    inputs = []

    def draw(*shape: int) -> Tensor:
        inputs.append(paddle.to_tensor(random.standard_normal(shape, np.float32), stop_gradient=False))
        return inputs[-1]

    with precision.autocast():
        output = probe(operator, draw).astype("float32")
    if output.stop_gradient:
        return [output.numpy()]
    (output * paddle.to_tensor(random.standard_normal(output.shape, np.float32))).sum().backward()
    return [output.numpy(), *(each.grad.numpy() for each in inputs)]


def _attention_probe(causal: bool) -> Callable[..., Tensor]:
    def probe(operator: Operator, draw: Operator) -> Tensor:
        # Through a matmul, so that the input has the type that mixed precision gives it in the model.
        qkv = paddle.matmul(draw(21, 16), draw(16, 3 * 2 * 64) / 4)
        return operator(qkv, Sequences([5, 1, 15]), AttentionSpec(2, 64, 64, causal), 0.0)

    return probe


def _dropout_probe(operator: Operator, draw: Operator) -> Tensor:
    # Versions draw differently, so the rate is one at which none drops anything, and no seed matters.
    return operator(draw(21, 64), 1e-12)


def _adamw_probe(operator: Operator, draw: Operator) -> Tensor:
    weight, gradient, mean, square = (draw(7, 9).detach() for _ in range(4))
    square = square.abs()
    operator(weight, gradient, mean, square, AdamStep(3, 0.5, (0.8, 0.9), 1e-8, 0.1, 0.5))
    return paddle.stack([weight, mean, square])


def _adamw_group_probe(operator: Operator, draw: Operator) -> Tensor:
    groups = [[draw(*shape).detach() for _ in range(4)] for shape in ((7, 9), (70,))]
    slots = [(weight, gradient, mean, square.abs()) for weight, gradient, mean, square in groups]
    operator(slots, AdamStep(3, 0.5, (0.8, 0.9), 1e-8, 0.1, 0.5))
    return paddle.concat([each.flatten() for weight, _, *moments in slots for each in (weight, *moments)])


def _goal(*shape: int) -> Tensor:
    """Draw a teacher's output, which takes no gradient."""
    return paddle.to_tensor(np.random.default_rng(1).standard_normal(shape, np.float32))


_MAP_PAIRS = [(ScoreMaps(0, 16, 2, 8), ScoreMaps(0, 8, 2, 4)), (ScoreMaps(8, 8, 4, 2), ScoreMaps(4, 4, 4, 3))]
_PROBES: dict[str, list[Callable[..., Tensor]]] = {
    "linear": [
        lambda op, draw: op(draw(21, 64), draw(64, 32), draw(32)),
        lambda op, draw: op(draw(21, 64), draw(35, 64), draw(35), transposed=True),
        lambda op, draw: op(draw(21, 64), [draw(64, 32), draw(64, 16)], None),
    ],
    "linear_activation": [lambda op, draw: op(draw(21, 64), draw(64, 32) / 8, draw(32), "gelu")],
    "dropout": [_dropout_probe],
    "squared_norm": [lambda op, draw: op(draw(21, 64).detach(), draw(7).detach())],
    "layer_norm": [lambda op, draw: op(draw(21, 64), draw(64), draw(64), 1e-5)],
    "residual_norm": [
        lambda op, draw: op(draw(21, 64), draw(64), draw(21, 64), draw(64), draw(64), 1e-5, 0.0)
    ],
    "attention": [_attention_probe(causal=False), _attention_probe(causal=True)],
    "cross_entropy": [lambda op, draw: op(draw(21, 64), paddle.arange(21))],
    "adamw": [_adamw_probe],
    "adamw_group": [_adamw_group_probe],
    "soft_cross_entropy": [
        lambda op, draw: op(draw(21, 64), _goal(21, 64), paddle.arange(21), 1.0),
        lambda op, draw: op(draw(21, 64), _goal(21, 64), paddle.arange(21), 2.0),
    ],
    "feature_gaps": [lambda op, draw: op(draw(21, 64), _goal(21, 64))],
    "score_divergence": [
        lambda op, draw: op(draw(21, 32), _goal(21, 16), Sequences([5, 1, 15]), _MAP_PAIRS, False),
        lambda op, draw: op(draw(21, 32), _goal(21, 16), Sequences([5, 1, 15]), _MAP_PAIRS, True),
    ],
}


def brief(error: Exception) -> str:
    """Shorten one of Paddle's long errors to its type and first line."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:160] if lines else ''}"
