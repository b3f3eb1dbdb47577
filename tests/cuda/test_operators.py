"""The CUDA operators, through Paddle's bindings and autograd, on the inputs that their kernels mishandle."""

from unittest import mock

import numpy as np
import paddle
import pytest

from ernie_pt import ErnieConfig, ErnieModelForPretraining
from ernie_pt.kernels import cuda
from ernie_pt.kernels.operators import ATTENTION_KINDS, PLAIN
from ernie_pt.kernels.reference import word_head
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import AttentionSpec, Sequences
from tests.cuda.stand_ins import as_gpu

pytestmark = pytest.mark.stand_in
ROWS = Sequences([3, 1, 10])


def assert_matches(name, shapes, *settings, frozen=()):
    """Compare the output and each wanted gradient with the plain operator's."""
    results = []
    for operator in (getattr(cuda, name), getattr(PLAIN, name)):
        random = np.random.default_rng(0)
        inputs = [paddle.to_tensor(random.standard_normal(shape, np.float32)) for shape in shapes]
        for index, each in enumerate(inputs):
            each.stop_gradient = index in frozen
        output = operator(*inputs, *settings)
        (output * paddle.to_tensor(random.standard_normal(output.shape, np.float32))).sum().backward()
        results.append([output, *(each.grad for each in inputs if not each.stop_gradient)])
    for ours, plain in zip(*results, strict=True):
        np.testing.assert_allclose(ours.numpy(), plain.numpy(), atol=1e-4)


@pytest.mark.parametrize("frozen", [(), (0,), (2,), (0, 1, 2), (1, 3, 4)])
def test_the_residual_norm_with_frozen_inputs(gpu, frozen):
    assert_matches("residual_norm", [(5, 8), (8,), (5, 8), (8,), (8,)], 1e-5, 0.0, frozen=frozen)


@pytest.mark.parametrize("frozen", [(1,), (0, 1), (1, 2), (2,)])
def test_a_bias_trains_beside_a_frozen_weight(gpu, frozen):
    assert_matches("linear", [(5, 8), (16, 8), (16,)], True, frozen=frozen)


@pytest.mark.parametrize("rows", [(1,), (1, 1)])
def test_a_linear_layer_on_one_row(gpu, rows):
    assert_matches("linear", [(*rows, 8), (8, 16), (16,)])


def test_a_vocabulary_of_any_size_reaches_the_fused_kernel(gpu):
    with mock.patch.object(cuda, "fused_linear", wraps=cuda.fused_linear) as kernel:
        assert_matches("linear", [(5, 8), (13, 8), (13,)], True)
    assert kernel.call_args.args[1].shape == [16, 8]


def test_the_word_head_in_slices_follows_the_whole_one(gpu, monkeypatch):
    labels, results = paddle.arange(7), []
    for operator, most in ((cuda.word_losses, 3 * 13), (PLAIN.word_losses, 7 * 13)):
        monkeypatch.setattr(word_head, "MOST_LOGITS", most)
        random = np.random.default_rng(0)
        arrays = [random.standard_normal(shape, np.float32) for shape in [(7, 8), (13, 8), (13,)]]
        head = word_head.WordHead._make(paddle.to_tensor(each, stop_gradient=False) for each in arrays)
        losses = operator(head, labels).hard
        losses.sum().backward()
        results.append([losses, *(each.grad for each in head)])
    for sliced, whole in zip(*results, strict=True):
        np.testing.assert_allclose(sliced.numpy(), whole.numpy(), atol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "capability, key_width, value_width, kernel",
    [
        ((8, 6), 64, 64, "flash_attn_varlen_qkvpacked"),
        ((8, 6), 26, 26, "flash_attn_varlen_qkvpacked"),
        ((8, 6), 200, 200, "memory_efficient_attention"),
        ((8, 6), 12, 20, "memory_efficient_attention"),
        ((7, 5), 64, 64, "memory_efficient_attention"),
        ((7, 0), 26, 26, "memory_efficient_attention"),
    ],
)
def test_every_head_on_every_card_has_a_fused_kernel(capability, key_width, value_width, kernel, causal):
    heads, shape = AttentionSpec(2, key_width, value_width, causal), (14, 2 * (2 * key_width + value_width))
    with as_gpu(capability), mock.patch.object(cuda, kernel, wraps=getattr(cuda, kernel)) as called:
        assert_matches("attention", [shape], ROWS, heads, 0.0)
    assert called.call_count == 1


@pytest.mark.parametrize("capability", [(8, 6), (7, 5)])
@pytest.mark.parametrize("width, heads", [(312, 12), (1024, 16)])
def test_every_operator_passes_its_check_at_a_real_width(capability, width, heads, caplog):
    shape = {"hidden_size": width, "num_attention_heads": heads, "intermediate_size": 2 * width}
    config = ErnieConfig(vocab_size=2501, num_hidden_layers=1, max_position_embeddings=8, **shape)
    with as_gpu(capability):
        chosen = choose_operators(networks=[ErnieModelForPretraining(config)])
    assert set(chosen.fused()) == cuda.candidates().keys() - set(ATTENTION_KINDS[1:]), caplog.text


def test_the_joined_norm_copies_a_bounded_part_at_a_time(monkeypatch):
    monkeypatch.setattr(cuda, "_MOST_JOINED", 50)
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape) for shape in [(4, 5), (7,), (), (9, 9)] * 5]
    with mock.patch.object(paddle, "stack", wraps=paddle.stack) as join:
        total = cuda.squared_norm(*(paddle.to_tensor(each, "float32") for each in arrays))
    assert total.item() == pytest.approx(sum((each**2).sum() for each in arrays), rel=1e-6)
    assert [len(call.args[0]) for call in join.call_args_list] == [2, 2, 5, 5]


def test_the_pause_in_mixed_precision_reaches_eager_mode():
    tracer, levels = paddle.base.framework._dygraph_tracer(), paddle.base.core.AmpLevel
    tracer._amp_level = levels.O1  # as auto_cast does on a GPU
    try:
        with cuda._without_casts():
            assert tracer._amp_level == levels.O0
        assert tracer._amp_level == levels.O1
    finally:
        tracer._amp_level = levels.O0
