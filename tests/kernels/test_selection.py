"""The start-up check, and the CUDA operators as far as they can be tested without a GPU."""

import inspect
import sys

import paddle
import paddle.nn.functional as F
import pytest

from ernie_pt.kernels import cuda, precision, selection
from ernie_pt.kernels.cpu import layers
from ernie_pt.kernels.operators import ACTIVE, PLAIN, Operators, using
from ernie_pt.kernels.precision import choose_precision
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.selection import choose_operators


def wrong_output(x, scale, shift, epsilon):
    return reference.layer_norm(x, scale, shift, epsilon) * 1.02


def wrong_gradient(x, scale, shift, epsilon):
    return reference.layer_norm(x, scale + (scale - scale.detach()), shift, epsilon)


def not_finite(x, scale, shift, epsilon):
    return reference.layer_norm(x, scale, shift, epsilon) * float("nan")


def broken(*_):
    raise RuntimeError("no kernel for this device\n" + "detail\n" * 50)


@pytest.mark.parametrize(
    "candidate, words",
    [
        (wrong_output, "output is off"),
        (wrong_gradient, "gradient is off"),
        (not_finite, "nan"),
        (broken, "no kernel"),
    ],
)
def test_a_faulty_operator_falls_back_and_says_so(candidate, words, caplog):
    def sound(*arguments):
        return reference.cross_entropy(*arguments)

    assert selection.passing({"layer_norm": candidate, "cross_entropy": sound}) == {"cross_entropy": sound}
    assert "layer_norm" in caplog.text and words in caplog.text and "detail" not in caplog.text


def test_an_operator_of_distillation_is_checked_at_its_first_call(monkeypatch, caplog):
    calls, operators = [], layers.candidates()

    def wrong(*arguments):
        calls.append("wrong")
        return PLAIN.feature_gaps(*arguments) * 2

    def right(*arguments):
        calls.append("right")
        return operators["soft_cross_entropy"](*arguments)

    monkeypatch.setattr(
        layers, "candidates", lambda: operators | {"feature_gaps": wrong, "soft_cross_entropy": right}
    )
    chosen = choose_operators()
    assert not calls
    states, goal = paddle.eye(3), paddle.ones([3, 3])
    with paddle.no_grad():
        for _ in range(2):
            calls.clear()
            assert chosen.feature_gaps(states, goal).tolist() == PLAIN.feature_gaps(states, goal).tolist()
            chosen.soft_cross_entropy(states, goal, paddle.arange(3), 1.0)
    assert calls == ["right"] and caplog.text.count("feature_gaps failed its check") == 1


def test_the_operators_of_before_return_even_after_an_error():
    with using(Operators(layer_norm=wrong_output)):
        with pytest.raises(RuntimeError), using(Operators(linear=broken)):
            assert ACTIVE.fused() == ["linear"]
            ACTIVE.linear()
        assert ACTIVE.fused() == ["layer_norm"]
    assert ACTIVE == PLAIN


def test_without_the_compiler_plain_operators_run(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "ernie_pt.kernels.cpu.layers", None)
    assert choose_operators() == PLAIN and "plain ones run instead" in caplog.text


def test_cuda_operators_that_have_no_kernel_here_fall_back(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "HALF_TYPES", (paddle.float32,))
    assert list(selection.passing(cuda.candidates())) == ["adamw_group"]
    assert caplog.text.count("the plain one runs instead") == 4


def test_cuda_operators_call_paddle_as_it_documents(monkeypatch):
    """Each stand-in takes its arguments by the real operator's signature, and follows its documentation."""

    def stand_in(name, compute):
        signature = inspect.signature(getattr(cuda, name))

        def call(*arguments, **keywords):
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            return compute(**bound.arguments)

        monkeypatch.setattr(cuda, name, call)

    def flash(query, key, value, cu_seqlens_q, max_seqlen_q, scale, dropout, causal, **_):
        assert cu_seqlens_q.dtype == paddle.int32 and max_seqlen_q == 15 and dropout == 0
        rows = []
        for start, stop in zip(cu_seqlens_q.tolist(), cu_seqlens_q.tolist()[1:], strict=False):
            scores = paddle.einsum("qhd,khd->hqk", query[start:stop], key[start:stop]) * scale
            scores = scores + causal * paddle.triu(paddle.full(scores.shape, -1e9), 1)
            rows.append(paddle.einsum("hqk,khd->qhd", F.softmax(scores), value[start:stop]))
        return paddle.concat(rows), None

    def norm(x, residual, bias, ln_scale, ln_bias, dropout_rate, ln_epsilon, **_):
        summed = residual + F.dropout(x + bias, dropout_rate)
        return F.layer_norm(summed, x.shape[-1], weight=ln_scale, bias=ln_bias, epsilon=ln_epsilon)

    def linear(x, weight, bias, transpose_weight, **_):
        return x @ (weight.T if transpose_weight else weight) + (0 if bias is None else bias)

    stand_in("flash_attn_unpadded", flash)
    stand_in("fused_bias_dropout_residual_layer_norm", norm)
    stand_in("fused_linear", linear)
    monkeypatch.setattr(cuda, "HALF_TYPES", (paddle.float32,))
    assert list(selection.passing(cuda.candidates())) == list(cuda.candidates())


def test_an_old_gpu_runs_fp16_for_bf16(monkeypatch, caplog):
    monkeypatch.setattr(precision, "on_cuda", lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "get_device_capability", lambda: (7, 5))
    assert choose_precision("bf16").name == "fp16" and "fp16 with loss scaling" in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fp32", "fp16", "bf16"])
def test_every_cuda_operator_passes_its_check(name):
    assert set(choose_operators(precision=choose_precision(name)).fused()) == set(cuda.candidates())
