"""bf16 on the CPU. These run on the real instructions where there are any, and emulated elsewhere."""

import ctypes

import numpy as np
import paddle
import pytest

from ernie_pt import ErnieConfig, ErnieModelForPretraining, InputError, pretrain
from ernie_pt.host import cpu
from ernie_pt.host.exhaustion import explaining_exhaustion
from ernie_pt.kernels.cpu import bf16, layers, onednn
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.operators import ACTIVE, PLAIN, using
from ernie_pt.kernels.precision import ROUNDED_WEIGHTS, Precision, choose_precision
from ernie_pt.kernels.reference import layers as reference
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.train.update import Updater
from tests.kernels import oracles
from tests.support import GOLDEN
from tests.support.pretraining import assert_same_run, column, options, write_shard

DENSE = bf16.Bf16Dense()


@pytest.fixture(autouse=True)
def available(monkeypatch):
    monkeypatch.setenv(onednn.EMULATION, "1")
    yield
    set_threads(1)


def rounded(values):
    """To 8 significant bits, with ties to even, by arithmetic alone."""
    fraction, exponent = np.frexp(np.asarray(values, np.float64))
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


def draw(*shapes):
    random = np.random.default_rng(0)
    return [paddle.to_tensor(random.normal(size=each), "float32", stop_gradient=False) for each in shapes]


def test_rounding_is_to_the_nearest_even_and_keeps_what_is_not_finite():
    ties = 1 + np.arange(1, 9) / 256
    values = np.concatenate([ties, -ties, np.random.default_rng(0).normal(size=99) * 1e20]).astype(np.float32)
    odd = np.array([0x7F800000, 0xFF800000, 0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(np.float32)
    found = onednn.widened(DENSE.array(DENSE.operand(paddle.to_tensor(np.append(values, odd)[None]))))
    np.testing.assert_array_equal(found[0], [*rounded(values), np.inf, -np.inf, np.nan, np.nan, np.nan])
    assert not found[1:].any()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "leading, inner, columns", [((235,), 19, 301), ((5, 47), 301, 1), ((1,), 1, 1), ((64,), 8, 8)]
)
def test_each_matmul_rounds_its_operands_and_nothing_else(threads, transposed, leading, inner, columns):
    set_threads(threads)
    shape = (columns, inner) if transposed else (inner, columns)
    x, weight, bias, grad = draw((*leading, inner), shape, (columns,), (*leading, columns))
    out = DENSE.linear(x, weight, bias, transposed)
    out.backward(grad.detach())

    turn = np.transpose if transposed else np.asarray
    a, b, g = (rounded(each.numpy()).reshape(-1, each.shape[-1]) for each in (x, weight, grad))
    bias_grad = grad.numpy().reshape(g.shape).sum(axis=0)
    expected = (a @ turn(b) + bias.numpy(), g @ turn(b).T, turn(a.T @ g), bias_grad)
    assert out.shape == grad.shape and x.grad.shape == x.shape
    for got, wanted in zip((out, x.grad, weight.grad, bias.grad), expected, strict=True):
        np.testing.assert_allclose(got.numpy().ravel(), wanted.ravel(), atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh"])
def test_joined_weights_and_activations_follow_the_reference(activation):
    def observe(home):
        x, *rest = inputs = draw((235, 19), (19, 300), (19, 1), (301,))
        for each in inputs:  # or the two would differ about the side of ReLU's corner
            each.set_value(rounded(each.numpy()).astype(np.float32))
        out = home.linear_activation(x, rest[:2], rest[2], activation)
        out.backward(draw(out.shape)[0].detach())
        return [out.numpy(), *(each.grad.numpy() for each in inputs)]

    for got, wanted in zip(observe(DENSE), observe(reference), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-2 * np.abs(wanted).max())


@pytest.mark.parametrize("bias", [None, (74,)])
def test_a_gate_follows_numpy_within_the_rounding(bias):
    oracles.assert_right(
        DENSE.linear_gated, oracles.linear_gated, (35, 9), (9, 74), bias, "gelu", tolerance=1e-2
    )


def test_the_chosen_gate_multiplies_in_bf16(precision):
    x, weight = paddle.full([1, 1], 1 + 2**-10), paddle.ones([1, 2])
    assert ACTIVE.linear_gated(x, weight, None, "relu").item() == 1


def test_no_rows_give_a_gradient_of_zero():
    x, weight, bias = draw((0, 3), (3, 4), (4,))
    DENSE.linear_activation(x, weight, bias, "gelu").sum().backward()
    assert weight.grad.shape == [3, 4] and not weight.grad.numpy().any() and not bias.grad.numpy().any()


def test_token_counts_fall_into_few_sizes_with_little_padding():
    sizes = {rows: DENSE.padded(rows) for rows in range(1, 2**15 + 1)}
    assert all(rows <= size <= max(rows + 31, rows * 33 / 32) for rows, size in sizes.items())
    assert len(set(sizes.values())) == 32 + 5 * 32


def test_primitives_are_reused_and_the_oldest_are_freed(monkeypatch):
    freed, call = [], onednn._call
    monkeypatch.setattr(onednn, "_call", lambda name, *rest: (freed.append(name), call(name, *rest)))
    onednn.primitive_for.cache_clear()
    freed.clear()
    for rows in [1, 1, *range(2, onednn.MOST_PRIMITIVES + 4)]:
        onednn.multiply(np.zeros((rows, 1), np.uint16), np.zeros((1, 1), np.uint16), np.empty((rows, 1), "f"))
    assert freed.count("primitive_create") == onednn.MOST_PRIMITIVES + 3
    assert freed.count("primitive_destroy") == 3


@pytest.mark.parametrize(
    "status, kind, said",
    [(b"out_of_memory", InputError, "The host ran out of memory"), (b"unimplemented", OSError, "status")],
)
def test_a_primitive_that_finds_no_memory_in_a_backward_pass_is_explained(status, kind, said, monkeypatch):
    name_of = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)(("dnnl_status2str", onednn._DNNL))
    code = next(each for each in range(7) if name_of(each) == status)
    loss = DENSE.linear(paddle.ones([2, 3]), paddle.create_parameter([3, 4], "float32"), None).sum()
    onednn.primitive_for.cache_clear()
    monkeypatch.setattr(onednn._DNNL, "dnnl_primitive_create", lambda *arguments: code)
    with pytest.raises(kind, match=said), explaining_exhaustion(None):
        loss.backward()


@pytest.fixture
def precision():
    chosen = choose_precision("bf16")
    with using(choose_operators(precision=chosen)):
        yield chosen


def test_a_weight_is_rounded_once_until_it_changes(precision):
    weight, x = paddle.create_parameter([2, 2], "float32"), paddle.eye(2)
    for value in (1.0, 2.0):
        weight.set_value(np.full((2, 2), value, np.float32))
        precision.weights_changed()
        assert ACTIVE.linear(x, weight, None).tolist() == [[value] * 2] * 2
        ((first, _),) = ROUNDED_WEIGHTS.values()
        ACTIVE.linear(x, weight, None)
        ACTIVE.linear(x, weight * 2, None)  # no parameter, so nothing says when it changes
        assert [copy is first for copy, _ in ROUNDED_WEIGHTS.values()] == [True]
    with using(PLAIN):
        assert not ROUNDED_WEIGHTS


def test_an_update_keeps_only_the_rounded_copies_of_frozen_weights(precision):
    trained, frozen = (paddle.create_parameter([2, 2], "float32") for _ in range(2))
    frozen.trainable = False
    for weight in (trained, frozen, [trained, frozen]):
        ACTIVE.linear(paddle.eye(2), weight, None)
    precision.weights_updated()
    assert list(ROUNDED_WEIGHTS) == [(id(frozen),)]


def test_recompute_gives_the_same_gradients(precision):
    config = ErnieConfig(vocab_size=30, num_hidden_layers=2, hidden_size=16, num_attention_heads=2)
    gradients = []
    for recompute in (False, True):
        model = ErnieModelForPretraining(config, seed=0)
        model.encoder_stack.recompute = recompute
        paddle.seed(1)
        model.encode(np.arange(9), np.zeros(9, np.int64), Sequences([4, 5]))[:, 0].sum().backward()
        gradients.append(model.word_emb.weight.grad.numpy())
    assert gradients[0].any()
    np.testing.assert_array_equal(*gradients)


def test_a_run_follows_fp32_and_resumes_exactly(tmp_path, monkeypatch):
    shard = write_shard(tmp_path / "a.gz")
    shared = {
        "max_steps": 6,
        "lr": 3e-3,  # rounding then moves the losses by 0.2%, and stale rounded weights would by 4%
        "accum_steps": 2,
        "save_steps": 3,
        "eval_steps": 2,
        "eval_data": [str(shard)],
    }
    pretrain(options(shard, tmp_path / "fp32", **shared))
    pretrain(options(shard, tmp_path / "whole", precision="bf16", **shared))
    finish = Updater.finish

    def fail_at_step_5(self, pending, *rest):
        if pending.stage_step == 4:
            raise MemoryError
        return finish(self, pending, *rest)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Updater, "finish", fail_at_step_5)
        pretrain(options(shard, tmp_path / "resumed", precision="bf16", **shared))
    pretrain(options(shard, tmp_path / "resumed", precision="bf16", **shared))

    assert_same_run(tmp_path / "whole", tmp_path / "resumed")
    for name in ("loss", "eval_mlm_loss"):
        exact, found = (column(tmp_path / run, name) for run in ("fp32", "whole"))
        assert found != exact
        np.testing.assert_allclose(found, exact, rtol=5e-3)


def test_without_the_instructions_fp32_runs_and_says_so(monkeypatch, caplog):
    monkeypatch.delenv(onednn.EMULATION)
    monkeypatch.setattr(onednn, "has_bf16_instructions", lambda: False)
    assert choose_precision("bf16") == Precision("fp32")
    assert "fp32 runs instead" in caplog.text and "AVX-512 BF16" in caplog.text


@pytest.mark.parametrize(
    "has_them, precision, told", [(True, None, True), (True, "fp32", False), (False, None, False)]
)
def test_a_run_that_names_no_precision_is_told_of_bf16(
    tmp_path, monkeypatch, caplog, has_them, precision, told
):
    monkeypatch.setattr(cpu, "lists_bf16", lambda: has_them)
    with caplog.at_level("INFO", "ernie_pt"):
        pretrain(options(GOLDEN / "shard.gz", tmp_path, max_steps=1, precision=precision))
    assert ("--precision bf16" in caplog.text) == told


@pytest.mark.parametrize("given, expected", [(None, "bf16"), ("fp32", "fp32")])
def test_a_new_model_gets_bf16_unless_told_and_keeps_its_format(tmp_path, caplog, given, expected):
    new = {"from_pretrained": None, "model": "tiny", "vocab": str(GOLDEN / "vocab.txt"), "recipe": "plain"}
    caplog.set_level("INFO", "ernie_pt")
    pretrain(options(GOLDEN / "shard.gz", tmp_path, max_steps=1, precision=given, **new))
    pretrain(options(GOLDEN / "shard.gz", tmp_path, max_steps=2, **new))
    assert caplog.text.count(f"Device cpu, {expected},") == 2


def test_without_fused_operators_fp32_runs_and_says_so(caplog):
    assert choose_precision("bf16", fused_ops=False) == Precision("fp32") and "--fused_ops" in caplog.text


def test_a_wrong_matmul_is_caught_at_the_start(monkeypatch, caplog):
    monkeypatch.setattr(onednn._Matmul, "run", lambda self, arrays: arrays[2].fill(1))
    assert choose_precision("bf16") == Precision("fp32") and "wrong result" in caplog.text
    chosen = choose_operators(precision=Precision("bf16"))
    assert (chosen.linear, chosen.linear_activation) == (layers.linear, layers.linear_activation)
    assert "bf16 failed its check (its output is off" in caplog.text
