"""Checkpoints, and who may resume from them."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from ernie_pt import InputError, pretrain
from ernie_pt.model.formats import read_model
from ernie_pt.runs import folder as run_folder
from ernie_pt.train.guards.stop import StopRequest
from tests.support import GOLDEN, STORED, refusal, run_python
from tests.support.pretraining import SCRIPT, assert_same_run, column, flags, options, records, write_shard

THREE_PASSES = {"max_steps": None, "epochs": 3, "bsz": 3, "accum_steps": 2, "save_steps": 4, "log_steps": 3}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_shard(folder / "train-0.gz", documents=20)
    write_shard(folder / "valid-0.gz", documents=5, seed=1)
    return folder


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    pretrain(options(data, folder, **THREE_PASSES))
    return folder


@pytest.fixture
def stopped(data, unbroken, tmp_path, monkeypatch):
    """Stopped in the second pass, between two lines of the log."""
    assert 10 / column(unbroken, "step")[-1] == pytest.approx(0.5, abs=0.16)
    steps = iter(range(1, 99))
    with monkeypatch.context() as patch:
        patch.setattr(StopRequest, "is_due", lambda self: next(steps) == 10)
        result = pretrain(options(data, tmp_path / "run", **THREE_PASSES))
    assert (result.step, result.finished) == (10, False)
    return tmp_path / "run"


def test_a_resumed_run_equals_an_unbroken_one(data, unbroken, stopped):
    moved = shutil.copytree(data, stopped.parent / "moved")
    assert pretrain(options(moved, stopped, **THREE_PASSES, num_workers=1)).finished
    assert_same_run(stopped, unbroken)
    assert len(list((stopped / "checkpoints").iterdir())) == 2


@pytest.mark.parametrize("file", ["weights.safetensors", "moments.safetensors", "state.json", "index.json"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(data, unbroken, stopped, caplog, file):
    path = stopped / "checkpoints" / "step-00000010" / file
    path.write_bytes(path.read_bytes()[:-20])
    with (stopped / "metrics.jsonl").open("a") as log:
        log.write('{"step": 12, "lo')
    pretrain(options(data, stopped, **THREE_PASSES))
    assert "step-00000010 is damaged" in caplog.text and file in caplog.text
    assert_same_run(stopped, unbroken)


def test_with_no_intact_checkpoint_nothing_is_overwritten(data, stopped):
    for path in stopped.glob("checkpoints/*/weights.safetensors"):
        path.unlink()
    before = (stopped / "metrics.jsonl").read_bytes()
    with pytest.raises(InputError, match=r"No checkpoint in .* is intact"):
        pretrain(options(data, stopped, **THREE_PASSES))
    assert (stopped / "metrics.jsonl").read_bytes() == before


def test_changes_that_alter_the_run_are_refused_with_the_difference(data, stopped, tmp_path):
    for change, words in [
        ({"lr": 0.01}, "--lr: was 0.003, now 0.01"),
        ({"bsz": 4}, "global_bsz: was 6, now 8"),
        ({"data_dir": str(write_shard(tmp_path / "other.gz", seed=5))}, "data: was"),
        ({"epochs": 0.5}, "at step 10, past"),
    ]:
        with pytest.raises(InputError, match=words):
            pretrain(options(data, stopped, **THREE_PASSES | change))
    assert json.loads((stopped / "run.json").read_text())["options"]["lr"] == 0.003


def test_a_finished_run_stays_as_it_is_and_can_be_lengthened(data, tmp_path):
    first = pretrain(options(data, tmp_path))
    (tmp_path / "saved_weights.pdparams").unlink()
    assert pretrain(options(data, tmp_path)) == first and read_model(tmp_path)
    pretrain(options(data, tmp_path, max_steps=8, bsz=2, accum_steps=3))
    assert column(tmp_path, "step") == [0, 1, 2, 3, 4, 5, 6, 6, 7, 8, 8]


def test_a_model_that_the_run_did_not_make_is_not_overwritten(data, tmp_path):
    shutil.copytree(GOLDEN / "model", tmp_path / "model")
    with pytest.raises(InputError, match="did not make"):
        pretrain(options(data, tmp_path / "model"))


def test_two_runs_cannot_share_a_folder(data, tmp_path, monkeypatch):
    monkeypatch.setattr(run_folder, "_LOCK_WAIT", 0)
    with ExitStack() as other_run, pytest.raises(InputError, match="Another run"):
        run_folder.claim(tmp_path, other_run)
        pretrain(options(data, tmp_path))


def test_a_save_that_does_not_fit_keeps_the_last_checkpoint(data, unbroken, stopped):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    message = refusal("pretrain", *flags(data, stopped, **THREE_PASSES), preexec_fn=limit_file_size)
    assert "File too large" in message and "needs about 0.4 MB more" in message
    pretrain(options(data, stopped, **THREE_PASSES))
    assert_same_run(stopped, unbroken)


def test_a_killed_run_resumes_bit_for_bit(data, tmp_path):
    long = {"max_steps": 150, "save_steps": 7, "eval_steps": 20}
    pretrain(options(data, tmp_path / "unbroken", **long))
    folder = tmp_path / "killed"
    command = [str(SCRIPT), *flags(data, folder, **long, num_workers=1)]
    log = folder / "metrics.jsonl"
    for lines, how, status in ((17, signal.SIGKILL, -9), (60, signal.SIGTERM, 143)):
        with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (log.exists() and log.read_text().count("\n") >= lines):
                time.sleep(0.01)
            process.send_signal(how)
        assert process.returncode == status
    stopped_at = column(folder, "step")[-1]
    assert f"Resuming from step {stopped_at}," in run_python(*command).stderr
    assert_same_run(folder, tmp_path / "unbroken")


def test_a_stored_run_of_format_1_resumes(tmp_path):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    expected = json.loads((folder / "expected_losses.json").read_text())
    new_model = {
        "from_pretrained": None,
        "model": str(folder / "shape.json"),
        "vocab": str(GOLDEN / "vocab.txt"),
    }
    pretrain(options(GOLDEN / "shard.gz", folder, **new_model, dropout=0.0))
    assert records(folder)[:3] == records(STORED / "run-1")  # with their speeds, so it did not start again
    np.testing.assert_allclose(column(folder, "loss"), expected, atol=1e-4)

    index = folder / "checkpoints" / "step-00000006" / "index.json"
    index.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match=r"format version 3.*Upgrade"):
        pretrain(options(GOLDEN / "shard.gz", folder, **new_model, dropout=0.0))
