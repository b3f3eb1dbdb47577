"""The number format that each command asks of a GPU, and that a stored run keeps."""

import json
import shutil
from types import SimpleNamespace

import pytest

from ernie_pt import EncodeOptions, EvaluateOptions, PredictOptions, encode, evaluate, predict, pretrain
from ernie_pt.jobs.pretrain import job
from ernie_pt.kernels import backend, device, precision
from ernie_pt.runs.record import read_run
from tests.support import GOLDEN, STORED
from tests.support.pretraining import options

NEW_MODEL = {"from_pretrained": None, "model": "tiny", "vocab": str(GOLDEN / "vocab.txt")}


@pytest.fixture
def chosen(monkeypatch):
    """The formats that an imagined A100 is given. The arithmetic stays the CPU's."""
    names = []

    def choose(wanted, fused_ops):
        names.append(precision._gpu_format(wanted or "auto"))
        return precision.Precision(names[-1])

    monkeypatch.setattr(device, "cuda_capability", lambda: (8, 0))
    monkeypatch.setattr(precision, "_allow_tf32", lambda allowed: allowed)
    monkeypatch.setattr(job, "device", SimpleNamespace(on_cuda=lambda: True))
    monkeypatch.setattr(backend, "choose_precision", choose)
    return names


def train(folder, **changes):
    pretrain(options(GOLDEN / "shard.gz", folder, **{"max_steps": 1, "fused_ops": False} | changes))


@pytest.mark.parametrize(
    "given, expected",
    [
        (NEW_MODEL | {"recipe": "plain"}, "bf16"),
        ({}, "tf32"),
        ({"precision": "auto"}, "bf16"),
        ({"precision": "fp32"}, "fp32"),
        ({"use_amp": True}, "fp16"),
    ],
)
def test_a_run_keeps_the_format_that_it_began_in(chosen, tmp_path, caplog, given, expected):
    caplog.set_level("INFO")
    train(tmp_path, **given)
    assert ("--precision auto should be much faster" in caplog.text) == (expected == "tf32")
    same_run = {name: value for name, value in given.items() if name not in ("precision", "use_amp")}
    train(tmp_path, **same_run, max_steps=2)
    train(tmp_path, **same_run, max_steps=3, precision="auto")
    assert chosen == [expected] * 3 and read_run(tmp_path)["options"]["precision"] == expected
    train(tmp_path, **same_run, max_steps=4, precision="fp16")
    assert chosen[-1] == "fp16"


def test_a_run_that_recorded_no_format_stays_in_fp32(chosen, tmp_path):
    train(tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    record["options"]["precision"] = None  # as the first release wrote it
    (tmp_path / "run.json").write_text(json.dumps(record))
    train(tmp_path, max_steps=2, dry_run=True, dry_run_steps=1)
    train(tmp_path, max_steps=2)
    assert chosen[1:] == ["fp32", "fp32"]


@pytest.mark.parametrize("asked, expected", [(None, "bf16"), ("fp32", "fp32")])
def test_the_commands_that_use_a_model(chosen, tmp_path, asked, expected):
    model, settings = str(GOLDEN / "model"), {"precision": asked, "fused_ops": False}
    encode(EncodeOptions(model=model, texts=["a"], **settings))
    evaluate(EvaluateOptions(model=model, data_dir=str(GOLDEN / "shard.gz"), eval_examples=2, **settings))
    tuned = shutil.copytree(STORED / "tuned-v1", tmp_path / "tuned")
    task = next(iter(json.loads((tuned / "tasks.json").read_text())["tasks"]))
    predict(PredictOptions(model=tuned, file=["a good film"], task=task, **settings))
    assert chosen == [expected] * 3
