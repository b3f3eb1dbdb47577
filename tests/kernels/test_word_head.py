"""The word head's operator, plain and in tiles, against numpy on the whole array of logits."""

import sys
from functools import partial

import numpy as np
import paddle
import pytest

from ernie_pt.kernels.cpu import onednn
from ernie_pt.kernels.cpu import word_head as tiled
from ernie_pt.kernels.cpu.bf16 import Bf16Dense
from ernie_pt.kernels.cpu.dense import Dense
from ernie_pt.kernels.device import set_threads
from ernie_pt.kernels.reference import word_head as plain
from ernie_pt.kernels.reference.word_head import WordHead
from tests.support import run_python

TARGETS, WORDS = 235, 701
OPERATORS = {
    "plain": plain.word_losses,
    "fp32": partial(tiled.word_losses, Dense()),
    "bf16": partial(tiled.word_losses, Bf16Dense()),
}
each_operator = pytest.mark.parametrize("name", OPERATORS)
LABELS = np.append([0, 299, 300, WORDS - 1], np.random.default_rng(0).integers(WORDS, size=TARGETS - 4))


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """Three tiles or slices, the last one short. At most the first tile is kept."""
    monkeypatch.setenv(onednn.EMULATION, "1")
    monkeypatch.setattr(tiled, "TILE_WORDS", 300)
    monkeypatch.setattr(tiled, "KEPT_BYTES", 4 * TARGETS * 300)
    monkeypatch.setattr(plain, "MOST_LOGITS", 100 * WORDS)
    yield
    set_threads(1)


def factors(width, seed):
    """Eighths, which bf16 holds exactly, and a bias that breaks ties."""
    random = np.random.default_rng(seed)
    matrices = [random.integers(-9, 10, (rows, width)) / 8 for rows in (TARGETS, WORDS)]
    return [each.astype(np.float32) for each in (*matrices, random.normal(size=WORDS))]


def head_of(arrays, trained=False):
    return WordHead._make(paddle.to_tensor(each, "float32", stop_gradient=not trained) for each in arrays)


def log_softmax(arrays, temperature=1.0):
    queries, table, bias = (each.astype(float) for each in arrays)
    logits = (queries @ table.T + bias) / temperature
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


@each_operator
@pytest.mark.parametrize("threads, temperature", [(1, None), (2, None), (1, 1.0), (2, 2.5)])
def test_losses_best_words_and_gradients(name, threads, temperature):
    set_threads(threads)
    own, goal, weights = factors(19, 0), factors(7, 1), np.random.default_rng(2).normal(size=(2, TARGETS, 1))
    head, teacher = head_of(own, trained=True), head_of(goal) if temperature else None
    found = OPERATORS[name](head, paddle.to_tensor(LABELS), teacher, temperature or 1.0, with_best=True)
    losses = paddle.stack([found.hard, found.soft] if temperature else [found.hard])
    losses.backward(paddle.to_tensor(weights[: len(losses), :, 0], "float32"))

    logs = log_softmax(own)
    np.testing.assert_allclose(found.hard.numpy(), -logs[np.arange(TARGETS), LABELS], atol=1e-5)
    assert found.best.tolist() == logs.argmax(axis=1).tolist()
    slopes = weights[0] * (np.exp(logs) - np.eye(WORDS)[LABELS])
    if temperature:
        tempered, wanted = log_softmax(own, temperature), np.exp(log_softmax(goal, temperature))
        np.testing.assert_allclose(found.soft.numpy(), -(wanted * tempered).sum(axis=1), atol=2e-5)
        slopes += weights[1] * (np.exp(tempered) - wanted) / temperature
    for got, expected in zip(head, (slopes @ own[1], slopes.T @ own[0], slopes.sum(axis=0)), strict=True):
        tolerance = 1e-2 if name == "bf16" else 1e-5
        np.testing.assert_allclose(got.grad.numpy(), expected, atol=tolerance * np.abs(expected).max())


@each_operator
def test_worked_mixed_target(name):
    head, teacher = (head_of(([[1]], np.array([words]).T, [0, 0, 0])) for words in ([1, 0, 0], [2, 1, 0]))
    hard, soft, _ = OPERATORS[name](head, paddle.to_tensor([1]), teacher)
    assert (hard + soft).item() / 2 == pytest.approx(1.218824, abs=1e-6)


@each_operator
def test_a_temperature_divides_both_logits_and_spares_the_true_label(name):
    head, teacher = (head_of(([[3]], np.array([words]).T, [0, 0, 0])) for words in ([1, 0, 0], [2, 1, 0]))
    hard, soft, _ = OPERATORS[name](head, paddle.to_tensor([1]), teacher, 3.0)
    assert [hard.item(), soft.item()] == pytest.approx([np.log(np.exp(3) + 2), 0.886204], abs=1e-6)


@each_operator
@pytest.mark.parametrize("frozen", range(3))
def test_a_frozen_factor_changes_no_other_gradient(name, frozen):
    whole, partly = (head_of(factors(19, 0), trained=True) for _ in range(2))
    partly[frozen].stop_gradient = True
    for head in (whole, partly):
        OPERATORS[name](head, paddle.to_tensor(LABELS)).hard.sum().backward()
    assert partly[frozen].grad is None
    for index in {0, 1, 2} - {frozen}:
        np.testing.assert_array_equal(whole[index].grad.numpy(), partly[index].grad.numpy())


@pytest.mark.parametrize("name", ["fp32", "bf16"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_logit_that_is_not_finite_reaches_the_loss(name, value):
    arrays = factors(19, 0)
    arrays[2][400] = value
    assert not np.isfinite(OPERATORS[name](head_of(arrays), paddle.to_tensor(LABELS)).hard.numpy()).any()


def test_kernels_are_never_handed_an_index_out_of_bounds():
    (queries, table, bias), labels = head_of(factors(19, 0)), paddle.to_tensor(LABELS)
    for head, ids, teacher, words in [
        ((queries, table, bias), labels + 1, None, "labels from 0 to 700"),
        ((queries, table, bias), labels[1:], None, "expected 235 labels"),
        ((queries, table, bias[1:]), labels, None, "expected a tensor of shape"),
        ((queries[:, 1:], table, bias), labels, None, "expected a tensor of shape"),
        ((queries, table, bias), labels, WordHead(queries, table[1:], bias[1:]), "the teacher's logits"),
    ]:
        with pytest.raises(ValueError, match=words):
            OPERATORS["fp32"](WordHead(*head), ids, teacher)


def test_a_tied_lookup_adds_to_a_dense_gradient_over_several_passes():
    table, ids = paddle.create_parameter([5, 2], "float32"), paddle.to_tensor([3, 0, 3])
    for _ in range(2):
        (tiled.tied_lookup(table, ids).sum() + 10 * table.sum()).backward()
    assert table.grad.is_dense() and table.grad[:, 0].tolist() == [22, 20, 20, 24, 20]


PEAK = """
import resource, sys, ernie_pt, paddle
from ernie_pt.kernels.reference import word_head
from ernie_pt.kernels.selection import choose_operators

word_head.MOST_LOGITS = 2**22
operator = choose_operators(sys.argv[1] == "fused").word_losses
for targets, words in ((2, 2), (1000, 100_000)):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    head = [paddle.create_parameter(shape, "float32") for shape in ([targets, 2], [words, 2], [words])]
    operator(word_head.WordHead(*head), paddle.arange(targets)).hard.sum().backward()
print(1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of the peak")
@pytest.mark.parametrize("kind", ["plain", "fused"])
def test_the_whole_array_of_logits_never_exists(kind):
    assert int(run_python("-c", PEAK, kind).stdout) < 4 * 1000 * 100_000 / 2
