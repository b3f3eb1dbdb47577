"""Chooses the fused operators that match the reference on this device."""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

from paddle import Tensor, nn

from ernie_pt.kernels.device import on_cuda
from ernie_pt.kernels.operators import ATTENTION_KINDS, PLAIN, Operators, attention_kind, plain
from ernie_pt.kernels.precision import FP32, Precision
from ernie_pt.kernels.probes import brief, find_fault
from ernie_pt.kernels.probes.aside import pass_set_aside
from ernie_pt.kernels.probes.base import SMALL_SHAPES, Operator, Shapes
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

logger = logging.getLogger(__name__)

_CHECKED_LATER = (
    *("word_losses", "tied_lookup", "feature_gaps", "score_divergence", "linear_gated", "rotate"),
    *ATTENTION_KINDS[1:],
)
"""The operators that many runs never call."""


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
            return _as_set(_cpu_operators(precision))
        from ernie_pt.kernels.cuda import candidates

        return _as_set(_checked(candidates(precision), precision, Shapes.of(*networks)))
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

    operators = _checked(candidates())
    if precision.name == "bf16":
        from ernie_pt.kernels.cpu import bf16

        dense = bf16.candidates()
        faults = (find_fault(name, dense[name], precision) for name in dense if name not in _CHECKED_LATER)
        if fault := next(filter(None, faults), None):
            logger.warning("bf16 failed its check (%s); fp32 runs instead.", fault)
        else:
            operators |= dense | _put_off(dense, precision, SMALL_SHAPES)
    return operators


def _checked(
    candidates: dict[str, Operator], precision: Precision = FP32, shapes: Shapes = SMALL_SHAPES
) -> dict[str, Operator]:
    now = {name: each for name, each in candidates.items() if name not in _CHECKED_LATER}
    return passing(now, precision, shapes) | _put_off(candidates, precision, shapes)


def _put_off(candidates: dict[str, Operator], precision: Precision, shapes: Shapes) -> dict[str, Operator]:
    later = [name for name in candidates if name in _CHECKED_LATER]
    return {name: _checked_at_first_call(name, candidates[name], precision, shapes) for name in later}


def _checked_at_first_call(name: str, candidate: Operator, precision: Precision, shapes: Shapes) -> Operator:
    """Put the check off, so that a run which never calls the operator does not wait for the compiler."""

    @cache
    def chosen() -> Operator:
        with pass_set_aside():
            return passing({name: candidate}, precision, shapes).get(name, plain(name))

    def call(*arguments: Any, **named: Any) -> Any:
        return chosen()(*arguments, **named)

    return call


def _as_set(operators: dict[str, Operator]) -> Operators:
    """Make one operator of the kinds of attention, and a set of it and the others."""
    others = {name: each for name, each in operators.items() if name not in ATTENTION_KINDS}
    if "attention" not in operators:  # the rarer kinds are not trusted where the common one fails
        return Operators(**others)

    def attention(
        qkv: Tensor, rows: Sequences, heads: AttentionSpec, rate: float, bias: Tensor | None = None
    ) -> Tensor:
        return operators[attention_kind(rows, heads, bias)](qkv, rows, heads, rate, bias)

    return Operators(attention=attention, **others)
