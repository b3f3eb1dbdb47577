"""Compares a fused operator with the plain one on small inputs, in output and gradient."""

import numpy as np
import paddle

from ernie_pt.kernels.operators import plain
from ernie_pt.kernels.precision import FP32, Precision
from ernie_pt.kernels.probes.base import SMALL_SHAPES, Draw, Operator, Probe, Shapes
from ernie_pt.kernels.probes.table import probes_for

# As a share of the largest reference value. GPUs may run fp32 matmuls with a 10-bit mantissa.
TOLERANCE = {"fp32": 3e-3, "tf32": 3e-3, "fp16": 1e-2, "bf16": 5e-2}


def find_fault(
    name: str, candidate: Operator, precision: Precision, shapes: Shapes = SMALL_SHAPES
) -> str | None:
    """Say how `candidate` differs from the plain operator `name`, or return None if it does not."""
    try:
        with paddle.enable_grad():
            return _compare(name, candidate, precision, shapes)
    except Exception as error:  # a missing kernel shows as almost any kind of error
        return brief(error)


def _compare(name: str, candidate: Operator, precision: Precision, shapes: Shapes) -> str | None:
    for probe in probes_for(shapes)[name]:
        found = _observe(probe, candidate, precision)
        reference = probe.with_same_mask(found) if probe.with_same_mask else plain(name)
        for index, (wanted, got) in enumerate(zip(_observe(probe, reference, FP32), found, strict=True)):
            error = np.abs(wanted - got).max() / np.abs(wanted).max()
            if wanted.shape != got.shape or not error <= TOLERANCE[precision.name]:
                dropping = " with dropout" if probe.with_same_mask else ""
                return f"its {'gradient' if index else 'output'} is off by {error:.1e}{dropping}"
    return None


def _observe(probe: Probe, operator: Operator, precision: Precision) -> list[np.ndarray]:
    """Return the output on fixed random inputs, then the gradient of each input."""
    draw = Draw(precision.activation_type)
    with precision.autocast():
        output = probe.call(operator, draw).astype("float32")
    if output.stop_gradient:
        return [output.numpy()]
    (output * draw.constant(*output.shape)).sum().backward()
    return [output.numpy(), *(each.grad.numpy() for each in draw.inputs)]


def brief(error: Exception) -> str:
    """Shorten one of Paddle's long errors to its type and first line."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:160] if lines else ''}"
