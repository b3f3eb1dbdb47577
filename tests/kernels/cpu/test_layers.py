"""Each fused CPU operator against the reference, on odd shapes and with more than one thread."""

import numpy as np
import paddle
import pytest

from ernie_pt.kernels.cpu import distill, layers, native
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.operators import PLAIN
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.reference.distill import ScoreMaps
from ernie_pt.kernels.sequences import AttentionSpec, Sequences

LENGTHS = [1, 70, 33, 0, 2, 129]
CASES = {
    "linear": ("linear", [(235, 19), (19, 301), (301,)], ()),
    "tied": ("linear", [(5, 47, 19), (301, 19), (301,)], (True,)),
    "one column": ("linear", [(235, 19), (19, 1), (1,)], ()),
    "one value": ("linear", [(1, 1), (1, 1), (1,)], ()),
    **{
        name: ("linear_activation", [(235, 19), (19, 301), (301,)], (name,))
        for name in ("relu", "gelu", "gelu_tanh")
    },
    "norm": ("layer_norm", [(235, 301), (301,), (301,)], (1e-12,)),
    "residual": ("residual_norm", [(235, 301), (301,), (235, 301), (301,), (301,)], (1e-5, 0.0)),
    "attention": ("attention", [(235, 5 * 61)], (Sequences(LENGTHS), AttentionSpec(5, 19, 23), 0.0)),
    "causal": (
        "attention",
        [(235, 5 * 61)],
        (Sequences(LENGTHS), AttentionSpec(5, 19, 23, causal=True), 0.0),
    ),
    "window": ("attention", [(235, 5 * 61)], (Sequences(LENGTHS), AttentionSpec(5, 19, 23, window=9), 0.0)),
    "long": ("attention", [(1100, 2 * 61)], (Sequences([1070, 30]), AttentionSpec(2, 19, 23), 0.0)),
    "rotate": ("rotate", [(235, 5 * 59)], (Sequences(LENGTHS), AttentionSpec(5, 18, 23), 1e4)),
    "gated": ("linear_gated", [(235, 19), (19, 302), (302,)], ("gelu",)),
    "cross-entropy": ("cross_entropy", [(235, 301)], (paddle.arange(235),)),
}


@pytest.fixture(params=[1, 2])
def threads(request):
    yield set_threads(request.param)
    set_threads(1)


def observe(operator, shapes, settings, scale=2.0):
    random = np.random.default_rng(0)
    inputs = [
        paddle.to_tensor(random.normal(0, scale, each), "float32", stop_gradient=False) for each in shapes
    ]
    output = operator(*inputs, *settings)
    output.backward(paddle.to_tensor(random.normal(size=output.shape), "float32"))
    return [output.numpy(), *(each.grad.numpy() for each in inputs)]


@pytest.mark.parametrize("name, shapes, settings", CASES.values(), ids=CASES)
def test_output_and_gradients(threads, name, shapes, settings):
    found, expected = (observe(getattr(home, name), shapes, settings) for home in (layers, PLAIN))
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("name, shapes, settings", CASES.values(), ids=CASES)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_not_hidden(name, shapes, settings, bad):
    inputs = [np.ones(shape, np.float32) for shape in shapes]
    inputs[0].flat[0] = bad
    assert not np.isfinite(getattr(layers, name)(*map(paddle.to_tensor, inputs), *settings).numpy()).all()


def test_cross_entropy_of_huge_logits():
    logits = paddle.to_tensor([[1000.0, -1000.0, 999.0], [-500.0, -500.0, -900.0]])
    losses = layers.cross_entropy(logits, paddle.to_tensor([1, 0])).numpy()
    np.testing.assert_allclose(losses, [2000 + np.log1p(np.exp(-1)), np.log(2)], rtol=1e-4)


def test_attention_dropout_keeps_the_right_share_independently():
    # Equal scores and one-hot values, so that the output is the dropped weights themselves.
    qkv = paddle.to_tensor(np.tile(np.hstack([np.zeros((200, 2)), np.eye(200)]), (2, 1)), "float32")
    first, second = (
        layers.attention(qkv, Sequences([200, 200]), AttentionSpec(1, 1, 200), 0.25).numpy() for _ in range(2)
    )
    np.testing.assert_allclose(np.unique(first), [0, 1 / 200 / 0.75], rtol=1e-6)
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.006)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1), np.roll(first, 200, 0)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


def test_tiles_drop_the_weights_that_whole_rows_do():
    qkv, results = paddle.randn([700, 12]), []
    for window in (None, 700):
        paddle.seed(3)
        results.append(
            layers.attention(qkv, Sequences([100, 600]), AttentionSpec(2, 2, 2, window=window), 0.3)
        )
    np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("count", [3, 4])
def test_the_gradient_of_a_bias_is_the_same_on_any_number_of_threads(threads, count):
    def operator(qkv, bias):
        return layers.attention(qkv, Sequences([40] * 50), AttentionSpec(count, 8, 8), 0.0, bias)

    found = observe(operator, [(2000, count * 24), (count, 40, 40)], ())
    set_threads(1)
    np.testing.assert_array_equal(found[2], observe(operator, [(2000, count * 24), (count, 40, 40)], ())[2])


def test_a_window_serves_a_row_whose_square_no_machine_could():
    length = 1_000_000
    qkv = np.zeros((length, 3), np.float32)
    qkv[:, 2] = np.arange(length) % 7  # so any seven neighbours have a mean of 3
    qkv = paddle.to_tensor(qkv, stop_gradient=False)
    out = layers.attention(qkv, Sequences([length]), AttentionSpec(1, 1, 1, window=3), 0.0)
    out.sum().backward()
    np.testing.assert_allclose(out.numpy()[3:-3], 3, rtol=1e-5)
    np.testing.assert_allclose(qkv.grad.numpy()[6:-6, 2], 1, rtol=1e-5)


def test_dropout_keeps_the_right_share_and_its_gradient_follows(threads):
    x = paddle.to_tensor(np.ones((5, 47, 301)), "float32", stop_gradient=False)
    first, second = (layers.dropout(x, 0.25) for _ in range(2))
    first.sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), first.numpy())
    np.testing.assert_allclose(np.unique(first), [0, 1 / 0.75], rtol=1e-6)
    assert (first.numpy() == 0).mean() == pytest.approx(0.25, abs=0.006)
    for other in (second.numpy(), np.roll(first, 1, 1), np.roll(first, 1, 2)):
        assert abs(np.corrcoef(first.numpy().ravel(), other.ravel())[0, 1]) < 0.015


def test_the_squared_norm_of_several_tensors(threads):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape).astype(np.float32) for shape in ((301, 235), (7,), (3, 5, 1), ())]
    first, *rest = map(paddle.to_tensor, arrays)
    wanted = sum((each.astype(float) ** 2).sum() for each in arrays)
    assert layers.squared_norm(first.T, *rest).item() == pytest.approx(wanted, rel=1e-6)
    for bad in (np.nan, np.inf, 1e30):
        assert not np.isfinite(layers.squared_norm(first, paddle.to_tensor([1.0, bad])).item())


@pytest.mark.parametrize("case", ["residual", "attention", "window", "long"])
def test_the_backward_pass_uses_the_forward_dropout(threads, case):
    name, shapes, settings = CASES[case]
    random = np.random.default_rng(0)
    x, *rest = (paddle.to_tensor(random.normal(size=shape), "float32") for shape in shapes)

    def output(x):
        paddle.seed(3)
        return getattr(layers, name)(x, *rest, *settings[:-1], 0.3)

    x.stop_gradient = False
    weights = paddle.to_tensor(random.normal(size=output(x).shape), "float32")
    output(x).backward(weights)
    step = 0.01 * x.grad.sign()
    rise = ((output(x + step) - output(x - step)) * weights).numpy().sum(dtype=float) / 2
    assert rise == pytest.approx((x.grad * step).sum().item(), rel=2e-3)


def test_memory_is_checked_before_a_pointer_is_handed_out():
    with pytest.raises(TypeError, match="float64"):
        native.view(paddle.ones([2, 3], "float64"), 2, 3)
    with pytest.raises(TypeError, match="contiguous"):
        native.view(paddle.ones([3, 2]).T, 2, 3)


def ones(*shapes):
    return [paddle.ones(shape) for shape in shapes]


def biased(qkv, bias):
    return layers.attention(qkv, Sequences([2, 3]), AttentionSpec(1, 2, 2), 0.0, bias)


STEP = reference.AdamStep(1, 0.1, (0.9, 0.9), 1e-8, 0.0, 1.0)
MAPS = [(ScoreMaps(0, 2, 1, 2), ScoreMaps(0, 2, 1, 2))]
CALLS = {
    "linear": (layers.linear, [(5, 3), (3, 4), (4,)], ()),
    "joined": (lambda x, one, other: layers.linear(x, [one, other], None), [(5, 3), (3, 4), (3, 2)], ()),
    "activation": (layers.linear_activation, [(5, 3), (3, 4), (4,)], ("gelu",)),
    "norm": (layers.layer_norm, [(5, 3), (3,), (3,)], (1e-5,)),
    "residual": (layers.residual_norm, [(5, 3), (3,), (5, 3), (3,), (3,)], (1e-5, 0.0)),
    "attention": (layers.attention, [(5, 6)], (Sequences([2, 3]), AttentionSpec(1, 2, 2), 0.0)),
    "biased": (biased, [(5, 6), (1, 3, 3)], ()),
    "rotate": (layers.rotate, [(5, 6)], (Sequences([2, 3]), AttentionSpec(1, 2, 2), 1e4)),
    "gated": (layers.linear_gated, [(5, 3), (3, 4), (4,)], ("gelu",)),
    "cross-entropy": (layers.cross_entropy, [(5, 6)], (paddle.arange(5),)),
    "adamw": (layers.adamw, [(5, 3)] * 4, (STEP,)),
    "gaps": (distill.feature_gaps, [(5, 3)] * 2, ()),
    "scores": (distill.score_divergence, [(5, 4)] * 2, (Sequences([2, 3]), MAPS, False)),
}


@pytest.mark.parametrize("operator, shapes, settings", CALLS.values(), ids=CALLS)
def test_every_operator_refuses_each_input_of_a_wrong_type_or_shape(operator, shapes, settings):
    operator(*ones(*shapes), *settings)
    for index, shape in enumerate(shapes):
        spoiled = [(paddle.ones(shape, "float64"), TypeError), (paddle.ones([2, *shape[1:]]), ValueError)]
        if len(shape) == 2:
            spoiled.append((paddle.ones(shape[::-1]), ValueError))
        if index == 0 and shapes.count(shape) == 1 and shape[-1] == 3:
            del spoiled[1]  # nothing else says how many rows there are
        for wrong, error in spoiled:
            inputs = ones(*shapes)
            inputs[index] = wrong
            with pytest.raises(error, match=r"expected|does not fit"):
                operator(*inputs, *settings)


@pytest.mark.parametrize("name, shapes, settings", CASES.values(), ids=CASES)
def test_a_strided_input_is_read_by_its_strides(name, shapes, settings):
    random = np.random.default_rng(0)
    x, *rest = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    strided = paddle.to_tensor(np.repeat(x, 2, axis=-1))[..., ::2]
    found, expected = (
        getattr(layers, name)(first, *map(paddle.to_tensor, rest), *settings).numpy()
        for first in (strided, paddle.to_tensor(x))
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "operator, shapes, settings, words",
    [
        (layers.cross_entropy, [(2, 3)], (paddle.to_tensor([0, 3]),), "labels"),
        (layers.cross_entropy, [(2, 3)], (paddle.to_tensor([0, -1]),), "labels"),
        (layers.cross_entropy, [(2, 3)], (paddle.to_tensor([0.0, 1.5]),), "whole numbers"),
        (layers.attention, [(5, 6)], (Sequences([9, -4]), AttentionSpec(1, 2, 2), 0.0), "negative"),
        (layers.attention, [(5, 6)], (Sequences([5]), AttentionSpec(1, 4, -2), 0.0), "below 1"),
        (layers.attention, [(5, 6)], (Sequences([5]), AttentionSpec(1, 2, 2), 1.0), "dropout"),
        (biased, [(5, 6), (1, 3, 2)], (), "expected a bias"),
        (layers.rotate, [(5, 9)], (Sequences([5]), AttentionSpec(1, 3, 3), 1e4), "even width"),
        (layers.rotate, [(5, 6)], (Sequences([9, -4]), AttentionSpec(1, 2, 2), 1e4), "negative"),
        (layers.linear_gated, [(5, 3), (3, 5), (5,)], ("gelu",), "even number"),
        (distill.score_divergence, [(5, 3)] * 2, (Sequences([5]), MAPS, False), "beyond"),
        (distill.score_divergence, [(5, 4)] * 2, (Sequences([9, -4]), MAPS, False), "negative"),
    ],
)
def test_settings_that_would_lead_outside_an_array_are_refused(operator, shapes, settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        operator(*ones(*shapes), *settings)


@pytest.mark.parametrize("frozen", range(3))
def test_joined_weights_without_a_bias(threads, frozen):
    def joined(home):
        def operator(*inputs):
            x, *weights = (each.detach() if at == frozen else each for at, each in enumerate(inputs))
            return home.linear(x, weights, None) + 0 * inputs[frozen].sum()

        return observe(operator, [(235, 219), (219, 301), (219, 7)], ())

    for got, wanted in zip(joined(layers), joined(reference), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


def test_an_error_on_another_thread_reaches_the_caller(threads):
    with pytest.raises(ZeroDivisionError):
        native.run_parts(lambda part, parts: 1 / (1 - part), 2)
