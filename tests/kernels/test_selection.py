"""The start-up check, and the CUDA operators as far as they can be tested without a GPU."""

import sys
from unittest import mock

import paddle
import paddle.nn.functional as F
import pytest

from ernie_pt.kernels import cuda, selection
from ernie_pt.kernels.cpu import layers
from ernie_pt.kernels.operators import ACTIVE, ATTENTION_KINDS, LONG_ROW, PLAIN, Operators, using
from ernie_pt.kernels.precision import FP32, choose_precision
from ernie_pt.kernels.probes import find_fault
from ernie_pt.kernels.probes.base import Shapes
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import AttentionSpec, Sequences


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


def test_a_rare_operator_is_checked_at_its_first_call(monkeypatch, caplog):
    calls, operators = [], layers.candidates()

    def wrong(*arguments):
        calls.append("wrong")
        return PLAIN.feature_gaps(*arguments) * 2

    def right(*arguments):
        calls.append("right")
        return operators["rotate"](*arguments)

    monkeypatch.setattr(layers, "candidates", lambda: operators | {"feature_gaps": wrong, "rotate": right})
    chosen = choose_operators()
    assert not calls
    states, goal = paddle.eye(3), paddle.ones([3, 3])
    with paddle.no_grad():
        for _ in range(2):
            calls.clear()
            assert chosen.feature_gaps(states, goal).tolist() == PLAIN.feature_gaps(states, goal).tolist()
            chosen.rotate(paddle.ones([3, 6]), Sequences([3]), AttentionSpec(1, 2, 2), 100.0)
    assert calls == ["right"] and caplog.text.count("feature_gaps failed its check") == 1


def test_a_start_checks_only_what_every_model_calls():
    with mock.patch.object(selection, "find_fault", return_value=None) as check:
        chosen = choose_operators()
        chosen.attention(paddle.ones([512, 3]), Sequences([512]), AttentionSpec(1, 1, 1), 0.0)
    checked = {call.args[0] for call in check.call_args_list}
    assert "attention" in checked and not checked & {"rotate", "linear_gated", *ATTENTION_KINDS[1:]}


@pytest.mark.parametrize(
    "kind, length, window, has_bias",
    [("window", 9, 1, False), ("biased", 9, None, True), ("long", LONG_ROW + 1, None, False)],
)
def test_a_kind_of_attention_that_fails_falls_back_alone(monkeypatch, caplog, kind, length, window, has_bias):
    def careless(qkv, rows, heads, rate, bias=None):
        """Drops the window and the bias, and is wrong on long rows."""
        usual = AttentionSpec(heads.count, heads.key_width, heads.value_width, heads.causal)
        return reference.attention(qkv, rows, usual, rate) * (1 + (rows.longest > LONG_ROW))

    monkeypatch.setattr(layers, "candidates", lambda: dict.fromkeys(ATTENTION_KINDS, careless))
    chosen, bias = choose_operators(), paddle.randn([1, length, length]) if has_bias else None
    arguments = (paddle.randn([length, 6]), Sequences([length]), AttentionSpec(1, 2, 2, window=window), 0.0)
    assert chosen.attention(*arguments, bias=bias).tolist() == PLAIN.attention(*arguments, bias).tolist()
    assert chosen.fused() == ["attention"] and caplog.text.count("failed its check") == 1
    assert f"{kind}_attention failed" in caplog.text


def test_a_check_inside_a_recomputed_layer_changes_nothing(caplog):
    chosen, rows, heads = choose_operators(), Sequences([9, 4]), AttentionSpec(1, 2, 2, window=2)

    def layer(x):
        turned = chosen.rotate(x * x, rows, heads, 100.0)
        return chosen.attention(turned, rows, heads, 0.3).square()

    def gradient(run):
        paddle.seed(1)
        x = paddle.randn([13, 6])
        x.stop_gradient = False
        run(x).sum().backward()
        return x.grad.tolist()

    first = gradient(lambda x: paddle.distributed.fleet.utils.recompute(layer, x, use_reentrant=False))
    assert first == gradient(layer) and "failed" not in caplog.text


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


def test_a_frozen_scale_takes_part_in_the_gradient_of_a_norms_input(operators):
    gradients = []
    for is_frozen in (False, True):
        x = paddle.to_tensor([[1.0, -2.0, 0.5, 3.0]], stop_gradient=False)
        scale = paddle.to_tensor([2.0, -1.0, 0.5, 3.0], stop_gradient=is_frozen)
        (ACTIVE.layer_norm(x, scale, paddle.zeros([4]), 1e-5) * paddle.arange(4.0)).sum().backward()
        gradients.append(x.grad.tolist()[0])
    assert gradients[1] == pytest.approx(gradients[0], abs=1e-6) and scale.grad is None


def test_cuda_operators_that_have_no_kernel_here_fall_back(caplog):
    assert list(selection.passing(cuda.candidates())) == ["squared_norm", "adamw_group"]
    assert caplog.text.count("the plain one runs instead") == len(cuda.candidates()) - 2


def test_a_fault_at_one_width_is_found_in_a_model_of_that_width():
    def wrong_when_wide(x, scale, shift, epsilon):
        return (wrong_gradient if x.shape[-1] == 96 else reference.layer_norm)(x, scale, shift, epsilon)

    def passes(width):
        shapes = Shapes.of(paddle.nn.Sequential(paddle.nn.Linear(8, width), paddle.nn.LayerNorm(width)))
        return bool(selection.passing({"layer_norm": wrong_when_wide}, shapes=shapes))

    assert passes(64) and not passes(96)


def two_masks(x, rate):
    """The backward pass draws a mask of its own."""
    other = F.dropout(x, rate)
    return F.dropout(x, rate).detach() + (other - other.detach())


@pytest.mark.parametrize("name", ["dropout", "residual_norm", "attention", "window_attention"])
@pytest.mark.parametrize(
    "dropout, words",
    [
        (F.dropout, None),
        (two_masks, "with dropout"),
        (lambda x, rate: F.dropout(x, rate) * (1 - rate), "with dropout"),
        (lambda x, rate: x * 1, "it dropped 0%"),
        (lambda x, rate: F.dropout(x, rate and 1 - rate), "at a dropout rate of 30%"),
    ],
    ids=["sound", "two masks", "unscaled", "none", "inverted"],
)
def test_faulty_dropout_is_found(name, dropout, words):
    def candidate(*arguments):
        with mock.patch.object(reference, "dropout", dropout):
            return getattr(reference, name.removeprefix("window_"))(*arguments)

    fault = find_fault(name, candidate, FP32)
    assert fault is None if words is None else words in fault


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fp32", "tf32", "fp16", "bf16"])
def test_every_cuda_operator_passes_its_check(name):
    precision = choose_precision(name)
    assert selection.passing(cuda.candidates(precision), precision) == cuda.candidates(precision)
