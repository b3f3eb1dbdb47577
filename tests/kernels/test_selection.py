"""The start-up check, and the CUDA operators as far as they can be tested without a GPU."""

import inspect
import sys

import paddle
import paddle.nn.functional as F
import pytest

from ernie_pt.kernels import cuda, precision, selection
from ernie_pt.kernels.cpu import layers
from ernie_pt.kernels.operators import ACTIVE, PLAIN
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.kernels.reference import layers as reference


@pytest.fixture(autouse=True)
def plain_afterwards():
    selection.use_plain_operators()
    yield
    selection.use_plain_operators()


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

    assert selection.adopt({"layer_norm": candidate, "cross_entropy": sound}, Precision()) == [
        "cross_entropy"
    ]
    assert ACTIVE.layer_norm is PLAIN.layer_norm and ACTIVE.cross_entropy is sound
    assert "layer_norm" in caplog.text and words in caplog.text and "detail" not in caplog.text


def test_an_operator_of_distillation_is_checked_at_its_first_call(monkeypatch, caplog):
    calls = []

    def wrong(*arguments):
        calls.append(arguments)
        return PLAIN.feature_gaps(*arguments) * 2

    operators = layers.candidates()
    monkeypatch.setattr(layers, "candidates", lambda: operators | {"feature_gaps": wrong})
    selection.use_fused_operators(Precision())
    assert not calls
    states, goal = paddle.eye(3), paddle.ones([3, 3])
    with paddle.no_grad():
        assert ACTIVE.feature_gaps(states, goal).tolist() == PLAIN.feature_gaps(states, goal).tolist()
        ACTIVE.soft_cross_entropy(states, goal, paddle.arange(3), 1.0)
    assert ACTIVE.feature_gaps is PLAIN.feature_gaps and "feature_gaps failed its check" in caplog.text
    assert ACTIVE.soft_cross_entropy is operators["soft_cross_entropy"]


def test_without_the_compiler_plain_operators_run(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "ernie_pt.kernels.cpu.layers", None)
    assert selection.use_fused_operators(Precision()) == []
    assert ACTIVE == PLAIN and "plain ones run instead" in caplog.text


def test_cuda_operators_that_have_no_kernel_here_fall_back(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "HALF_TYPES", (paddle.float32,))
    assert selection.adopt(cuda.candidates(), Precision()) == ["adamw_group"]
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
    assert selection.adopt(cuda.candidates(), Precision()) == list(cuda.candidates())


def test_an_old_gpu_runs_fp16_for_bf16(monkeypatch, caplog):
    monkeypatch.setattr(precision, "on_cuda", lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "get_device_capability", lambda: (7, 5))
    assert choose_precision("bf16").name == "fp16" and "fp16 with loss scaling" in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fp32", "fp16", "bf16"])
def test_every_cuda_operator_passes_its_check(name):
    assert selection.use_fused_operators(choose_precision(name)) == list(cuda.candidates())
