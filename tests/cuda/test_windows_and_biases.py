"""The CUDA paths of windows, the attention bias, rotary positions and gates, against numpy."""

from unittest import mock

import paddle
import pytest

from ernie_pt.kernels import cuda
from ernie_pt.kernels.selection import passing
from ernie_pt.kernels.sequences import AttentionSpec, Sequences
from tests.cuda.stand_ins import as_gpu
from tests.kernels import oracles

pytestmark = pytest.mark.stand_in
SHORT, LONG = Sequences([3, 1, 10]), Sequences([3, 270, 0, 1, 30])


def joined(rows, heads):
    return int(rows.lengths.sum()), heads.count * (2 * heads.key_width + heads.value_width)


def watched(kernel):
    return mock.patch.object(cuda, kernel, wraps=getattr(cuda, kernel))


@pytest.mark.parametrize("capability", [(8, 6), (7, 5)])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "rows, window", [(SHORT, 0), (SHORT, 8), (SHORT, 9), (LONG, 0), (LONG, 5), (LONG, 64)]
)
def test_a_window(capability, causal, rows, window):
    heads = AttentionSpec(2, 10, 10, causal, window)
    with as_gpu(capability), watched("memory_efficient_attention") as efficient:
        oracles.assert_right(cuda.attention, oracles.attention, joined(rows, heads), rows, heads, 0.0)
    assert efficient.called == (capability < (8, 0) or window != 9)  # flash, where the window hides nothing


def test_a_window_costs_each_token_the_same_at_any_length(gpu):
    heads = AttentionSpec(1, 8, 8, window=64)
    for rows in (Sequences([512]), Sequences([8192]), Sequences([4000, 90, 6])):
        with watched("memory_efficient_attention") as efficient:
            cuda.attention(paddle.ones(joined(rows, heads)), rows, heads, 0.0)
        assert efficient.call_args.args[3].size == rows.lengths.sum() * 256


@pytest.mark.parametrize("frozen", [(), (0,), (4,)])
@pytest.mark.parametrize("causal, window", [(False, None), (True, None), (False, 2)])
def test_a_bias(gpu, causal, window, frozen):
    heads = AttentionSpec(2, 10, 6, causal, window)
    arguments = (joined(SHORT, heads), SHORT, heads, 0.0, (2, 11, 11))
    with watched("memory_efficient_attention") as efficient:
        oracles.assert_right(cuda.attention, oracles.attention, *arguments, frozen=frozen)
    assert efficient.called == (frozen != (0,))


@pytest.mark.parametrize("heads", [AttentionSpec(3, 64, 64), AttentionSpec(2, 26, 7)])
def test_rotary_positions(gpu, heads):
    oracles.assert_right(cuda.rotate, oracles.rotate, joined(LONG, heads), LONG, heads, 160000.0)


@pytest.mark.parametrize("bias", [None, (16,)])
def test_a_gate(gpu, bias):
    oracles.assert_right(cuda.linear_gated, oracles.linear_gated, (5, 8), (8, 16), bias, "gelu")


def test_a_residual_norm_without_bias_or_shift(gpu):
    oracles.assert_right(
        cuda.residual_norm, oracles.residual_norm, (5, 8), None, (5, 8), (8,), None, 1e-5, 0.0
    )


def test_the_checks_that_a_run_puts_off_pass_too(gpu, caplog):
    assert passing(cuda.candidates()) == cuda.candidates(), caplog.text
