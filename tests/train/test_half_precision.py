"""fp16 on the CPU: a cast through float16 and back reproduces its overflow and underflow."""

import json
from contextlib import nullcontext

import numpy as np
import paddle
import pytest

from ernie_pt import InputError, pretrain
from ernie_pt.kernels import backend
from ernie_pt.kernels.precision import Precision
from ernie_pt.model.formats import read_model
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.train import loop
from tests.support import GOLDEN
from tests.support.pretraining import column, options, records, write_shard


def emulate_fp16(monkeypatch):
    def rounded(x):
        return x.astype("float16").astype("float32")

    matmul = paddle.matmul
    monkeypatch.setattr(paddle, "matmul", lambda x, y, **how: rounded(matmul(rounded(x), rounded(y), **how)))
    monkeypatch.setattr(backend, "choose_precision", lambda wanted, fused_ops: Precision(wanted or "fp32"))
    monkeypatch.setattr(Precision, "autocast", lambda self: nullcontext())


def spoil_gradients(monkeypatch, steps):
    forward, calls = LanguageObjective.forward, iter(range(1, 1000))

    def spoiled(self, batch):
        sums = forward(self, batch)
        if next(calls) in steps:
            sums["mlm_loss"].register_hook(lambda gradient: gradient * float("inf"))
        return sums

    monkeypatch.setattr(LanguageObjective, "forward", spoiled)


@pytest.mark.parametrize("pre_norm", [False, True])
def test_fp16_follows_fp32_and_skips_a_bad_step(tmp_path, monkeypatch, pre_norm):
    write_shard(tmp_path / "short.gz", documents=400, sentences=2, words=1)
    write_shard(tmp_path / "long.gz", documents=12, sentences=2, words=40)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "pre_norm": pre_norm}
    (tmp_path / "shape.json").write_text(json.dumps(shape))
    shared = {
        "from_pretrained": None,
        "model": str(tmp_path / "shape.json"),
        "vocab": str(GOLDEN / "vocab.txt"),
    }
    shared |= {"max_steps": 50, "max_seqlen": 64, "bsz": 16, "dropout": 0.0, "lr": 1e-3, "fused_ops": False}
    spoil_gradients(monkeypatch, steps={20, 70})
    pretrain(options(tmp_path / "*.gz", tmp_path / "fp32", **shared))
    emulate_fp16(monkeypatch)
    pretrain(options(tmp_path / "*.gz", tmp_path / "fp16", use_amp=True, **shared))

    for run in ("fp32", "fp16"):
        assert column(tmp_path / run, "step") == list(range(1, 51))
        assert column(tmp_path / run, "skipped_steps") == [0] * 19 + [1] * 31
        assert all(np.isfinite(array).all() for array in read_model(tmp_path / run).weights.values())
    assert column(tmp_path / "fp16", "loss_scale") == [2**15] * 19 + [2**14] * 31
    assert column(tmp_path / "fp16", "loss") != column(tmp_path / "fp32", "loss")
    for name in ("loss", "grad_norm"):
        np.testing.assert_allclose(
            column(tmp_path / "fp16", name), column(tmp_path / "fp32", name), rtol=0.01
        )


def test_the_loss_scale_grows_again():
    state = loop.resume.RunState(identity={}, batch_options={}, global_batch=1, loss_scale=8.0)
    for finite in [True] * 999 + [False] + [True] * 999:
        state.adjust_loss_scale(finite)
    assert state.loss_scale == 4
    state.adjust_loss_scale(True)
    assert state.loss_scale == 8


def test_a_run_that_never_recovers_is_stopped(tmp_path, monkeypatch):
    spoil_gradients(monkeypatch, steps=range(3, 100))
    with pytest.raises(InputError, match=r"Steps 3 to 32 .*not finite"):
        pretrain(options(write_shard(tmp_path / "a.gz"), tmp_path / "run", max_steps=99))


@pytest.mark.parametrize("asked", [{"use_amp": True}, {"precision": "bf16", "fused_ops": False}])
def test_the_cpu_names_what_runs_instead(tmp_path, caplog, asked):
    pretrain(options(write_shard(tmp_path / "a.gz"), tmp_path / "run", max_steps=1, **asked))
    assert "not available on the CPU; fp32 runs instead" in caplog.text
    assert "loss_scale" not in records(tmp_path / "run")[0]
