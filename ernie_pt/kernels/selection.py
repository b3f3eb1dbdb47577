"""Chooses the fused operators that match the reference on this device."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

from paddle import nn

from ernie_pt.kernels.device import on_cuda
from ernie_pt.kernels.operators import PLAIN, Operators
from ernie_pt.kernels.precision import FP32, Precision
from ernie_pt.kernels.probes import brief, find_fault
from ernie_pt.kernels.probes.base import SMALL_SHAPES, Operator, Shapes

logger = logging.getLogger(__name__)

_FOR_DISTILLATION = ("soft_cross_entropy", "feature_gaps", "score_divergence")


def choose_operators(
    fused: bool = True, precision: Precision = FP32, networks: Sequence[nn.Layer] = ()
) -> Operators:
    """Return the set to pass to `using`: each fused operator that passes its check, and else the plain one.

    A GPU's are checked at the widths of `networks`; the CPU has one kernel for all widths. The checks take
    about a second, which only a job with much input wins back.
    """
    if not fused:
        return PLAIN
    try:
        if not on_cuda():
            return Operators(**_cpu_operators(precision))
        from ernie_pt.kernels.cuda import candidates

        return Operators(**passing(candidates(precision), precision, Shapes.of(*networks)))
    except (ImportError, OSError, RuntimeError) as error:
        logger.warning("Fused operators are not available (%s); plain ones run instead.", brief(error))
        return PLAIN


def passing(
    candidates: dict[str, Operator], precision: Precision = FP32, shapes: Shapes = SMALL_SHAPES
) -> dict[str, Operator]:
    """Keep the candidates that match the reference, and warn of the others."""
    kept = {}
    for name, candidate in candidates.items():
        if fault := find_fault(name, candidate, precision, shapes):
            logger.warning("Fused %s failed its check (%s); the plain one runs instead.", name, fault)
        else:
            kept[name] = candidate
    return kept


def _cpu_operators(precision: Precision) -> dict[str, Operator]:
    from ernie_pt.kernels.cpu.layers import candidates

    found = candidates()
    later = {name: _checked_at_first_call(name, found.pop(name)) for name in _FOR_DISTILLATION}
    operators = passing(found) | later
    if precision.name == "bf16":
        from ernie_pt.kernels.cpu import bf16

        dense = bf16.candidates()
        if fault := next(filter(None, (find_fault(*each, precision) for each in dense.items())), None):
            logger.warning("bf16 failed its check (%s); fp32 runs instead.", fault)
        else:
            operators |= dense
    return operators


def _checked_at_first_call(name: str, candidate: Operator) -> Operator:
    """Put the check off, so that a run which never calls the operator does not wait for the compiler."""

    @cache
    def chosen() -> Operator:
        return passing({name: candidate}).get(name, getattr(PLAIN, name))

    def call(*arguments: Any) -> Any:
        return chosen()(*arguments)

    return call
