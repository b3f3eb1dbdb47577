"""The SAN head, against a numpy version that takes one row at a time."""

import json
from dataclasses import replace

import numpy as np
import paddle
import pytest
from scipy.special import expit, softmax

from ernie_pt import ErnieModel, ExportOptions, InputError, PredictOptions, export, finetune, predict
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.san import SanHead
from ernie_pt.tasks.heads import read_heads
from tests.support.finetuning import COLOURS, TOKENIZER, options, sentence, write_rows, write_tasks
from tests.support.pretraining import assert_same_run


def turns_in_numpy(head, premise, hypothesis, turns):
    """Give each turn's probabilities."""
    w = {name: array.astype(np.float64) for name, array in head.san.items()}
    state, found = np.zeros(premise.shape[1]), []
    if len(hypothesis):
        state = softmax(hypothesis @ w["summary.weight"][:, 0] + w["summary.bias"]) @ hypothesis
    for _ in range(turns):
        x = softmax(premise @ (state @ w["query.weight"] + w["query.bias"])) @ premise
        found.append(softmax(np.concatenate([x, state, abs(x - state), x * state]) @ head.weight + head.bias))
        xr, xz, xn = np.split(w["gru.weight_ih"] @ x + w["gru.bias_ih"], 3)
        sr, sz, sn = np.split(w["gru.weight_hh"] @ state + w["gru.bias_hh"], 3)
        keep = expit(xz + sz)
        state = keep * state + (1 - keep) * np.tanh(xn + expit(xr + sr) * sn)
    return np.array(found)


def pairs(count, seed):
    """Make pairs whose label is the premise's colour if the hypothesis has "who"."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        colour, asks = COLOURS[random.integers(2)], random.integers(3)
        hypothesis = sentence(random, "who" if asks else "ann", longest=3)
        yield {"a": sentence(random, colour), "b": hypothesis, "label": colour if asks else "none"}


def san_task(folder, rows=300, **changes):
    entry = {"task_type": "classification", "text": ["a", "b"], "enable_san": True}
    for seed, split in enumerate(("train", "dev")):
        entry[split] = write_rows(folder / f"{split}.jsonl", pairs(rows, seed)).name
    return write_tasks(folder, t=entry | changes)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("san")
    result = finetune(options(san_task(folder), folder / "run", epochs=4, bsz=16, answer_num_turn=4))
    assert result.metrics["eval_t_acc"] > 95
    return folder / "run"


@pytest.mark.parametrize("last_turn", [False, True])
def test_predictions_are_numpys(run, last_turn):
    stored = json.loads((run / "tasks.json").read_text())
    stored["tasks"]["t"]["san_last_turn"] = last_turn
    (run / "tasks.json").write_text(json.dumps(stored))
    rows = [*pairs(6, seed=2), {"a": "w1 red", "b": ""}]
    head, encoder = read_heads(run, 32)["t"], ErnieModel.from_pretrained(run)
    encoder.eval()
    for row, found in zip(rows, predict(PredictOptions(model=run, file=rows)), strict=True):
        ids, types = map(np.array, TOKENIZER.encode(row["a"], row["b"] or None))
        states = encoder(ids[None], types[None])[1][0].numpy().astype(np.float64)
        turns = turns_in_numpy(head, states[types == 0], states[types == 1], 4)
        expected = turns[-1] if last_turn else turns.mean(axis=0)
        assert list(found["scores"].values()) == pytest.approx(expected, abs=1e-5)


def test_training_drops_turns_but_never_all(run):
    head = replace(read_heads(run, 32)["t"], settings={"san_turns": 2})
    row = np.random.default_rng(0).normal(size=(5, 32))
    first, second = turns_in_numpy(head, row[:3], row[3:], 2)
    paddle.seed(1)
    states = paddle.to_tensor(np.tile(row, (2000, 1)), "float32")
    found = SanHead(head, 0.4)(states, Sequences([5] * 2000), np.full(2000, 3), 0.0).exp().numpy()
    shares = [
        np.isclose(found, kept / 2 / 0.6, atol=1e-5).all(axis=1).mean()
        for kept in (first + second, first, second)
    ]
    assert sum(shares) == pytest.approx(1) and shares == pytest.approx([0.6, 0.2, 0.2], abs=0.04)


def test_a_stopped_run_resumes_bit_for_bit(tmp_path):
    tasks = san_task(tmp_path, rows=24)
    finetune(options(tasks, tmp_path / "whole"))
    assert not finetune(options(tasks, tmp_path / "parts", max_time=1e-6)).finished
    finetune(options(tasks, tmp_path / "parts"))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def test_further_tuning_keeps_the_head_only_with_enable_san(run, tmp_path):
    same = {"from_pretrained": run, "lr": 0, "max_steps": 1, "answer_num_turn": 4}
    assert finetune(options(san_task(tmp_path, 30), tmp_path / "kept", **same)).metrics["eval_t_acc"] > 90
    finetune(options(san_task(tmp_path, 30, enable_san=False), tmp_path / "linear", **same))
    assert read_heads(tmp_path / "linear", 32)["t"].weight.shape == (32, 3)


def test_what_cannot_take_the_head_refuses_it(run, tmp_path):
    with pytest.raises(InputError, match="has a SAN head"):
        export(ExportOptions(model=run, format="hf", out=tmp_path / "out"))
    for changes, message in (
        ({"text": "a"}, "compares two texts"),
        ({"task_type": "regression"}, "only for class"),
    ):
        with pytest.raises(InputError, match=message):
            finetune(options(san_task(tmp_path, 4, **changes), tmp_path / "run"))
