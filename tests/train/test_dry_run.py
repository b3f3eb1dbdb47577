"""A dry run against the real run that follows it."""

import re
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from ernie_pt import DistillOptions, FitOptions, InputError, distill, finetune, fit, pretrain
from ernie_pt.model.formats import read_model
from ernie_pt.runs.options import LoopOptions
from ernie_pt.train import dry_run
from tests.support import distilling, finetuning, launch, pretraining, run_python
from tests.support.fit_script import new_network, new_rows
from tests.support.pretraining import column

DRY = {"dry_run": True, "dry_run_steps": 2}


@pytest.fixture(autouse=True)
def nothing_stays_in_the_temporary_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert list(folder.glob("ernie-pt-*")) == []


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_pretraining_is_foretold_and_its_folder_only_read(tmp_path, capsys):
    data, folder = pretraining.write_shard(tmp_path / "train.gz", documents=12), tmp_path / "run"

    def run(**changes):
        usual = {"max_steps": None, "epochs": 3, "fused_ops": False, "save_steps": 2}
        return pretrain(pretraining.options(data, folder, **usual | changes))

    dry = run(tensorboard=True, **DRY)
    assert not dry.finished and not folder.exists()
    real, estimate = run(), dry.estimate
    assert real.estimate is None
    assert (estimate.steps, estimate.tokens) == (real.step, column(folder, "tokens")[-1])
    assert estimate.parameters == sum(array.size for array in read_model(folder).weights.values())
    assert estimate.passes == pytest.approx(3, abs=0.4)
    assert f"tokens      {estimate.tokens:,}\n" in capsys.readouterr().out
    files = [path for path in folder.rglob("*") if path.is_file()]
    one_more = [path for path in files if path.parent == max(folder.glob("checkpoints/*"))]
    assert estimate.disk_bytes == pytest.approx(
        sum(path.stat().st_size for path in files + one_more), rel=0.02
    )

    before = contents(folder)
    assert run(epochs=4, **DRY).estimate.steps_done == real.step
    with pytest.raises(InputError, match=r"--lr: was 0\.003, now 0\.5"):
        run(lr=0.5, **DRY)
    assert contents(folder) == before


def test_distillation_counts_every_stage(tmp_path):
    inputs = distilling.write_inputs(tmp_path) | {"save_dir": tmp_path / "run", "fused_ops": False}
    dry = distill(DistillOptions(**pretraining.settings(**inputs, **DRY)))
    assert dry.student is None and not (tmp_path / "run").exists()
    distill(DistillOptions(**pretraining.settings(**inputs)))
    assert (dry.estimate.steps, dry.estimate.tokens) == (10, column(tmp_path / "run", "tokens")[-1])


def test_fine_tuning_counts_epochs_and_frozen_weights(tmp_path):
    tasks = finetuning.write_tasks(tmp_path, colour=finetuning.made_up(tmp_path, "colour", "classification"))
    chosen = {"epochs": 2, "freeze_encoder": True}
    estimate = finetune(finetuning.options(tasks, tmp_path / "run", **chosen, **DRY)).estimate
    assert not (tmp_path / "run").exists()
    finetune(finetuning.options(tasks, tmp_path / "run", **chosen))
    assert (estimate.passes, estimate.tokens) == (2, column(tmp_path / "run", "tokens")[-1])
    assert 0 < estimate.trained_parameters < estimate.parameters / 5


def test_a_users_network_keeps_its_weights(tmp_path):
    network = new_network()
    before = [each.numpy() for each in network.parameters()]
    options = FitOptions(save_dir=tmp_path / "run", epochs=3, bsz=4, fused_ops=False, **DRY)
    assert fit(network, new_rows(10), options=options).estimate.passes == 3
    np.testing.assert_equal([each.numpy() for each in network.parameters()], before)


@pytest.mark.parametrize("done", [0, 30, 45, 109])
def test_the_time_left_is_that_of_walking_through_the_run(done):
    stages = {"first": (30, 2.0), "last": (80, 3.0)}
    clock = dry_run.Clock(evaluation=100.0, save=10_000.0)
    options = LoopOptions(save_dir="run", eval_steps=25, save_steps=40, save_minutes=0)
    walked = 0.0
    for step in range(done + 1, 111):
        walked += 2 if step <= 30 else 3
        walked += 100 * (step % 25 == 0 or step in (30, 110)) + 10_000 * (step % 40 == 0 or step in (30, 110))
    assert dry_run.seconds_left(stages.values(), done, clock, options) == walked


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    data = pretraining.write_shard(tmp_path / "train.gz", documents=12)
    with pytest.raises((InputError, OSError), match=r"train\.gz"):
        pretrain(pretraining.options(data, data / "run", **DRY))


def row(output, name):
    (found,) = re.findall(rf"^{name} +([\d,.]+)", output, re.MULTILINE)
    return float(found.replace(",", ""))


# A child's peak starts from its parent's size, so a small process stands between it and the tests.
PEAK_OF_A_CHILD = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.interop
def test_the_memory_is_the_peak_that_the_system_sees_in_a_real_run(tmp_path):
    data = pretraining.write_shard(tmp_path / "train.gz", documents=100, words=24)
    shape = {"from_pretrained": None, "vocab": pretraining.GOLDEN / "vocab.txt", "model": "mini"}
    flags = pretraining.flags(
        data, tmp_path / "run", **shape, max_seqlen=128, bsz=24, max_steps=5, save_steps=3
    )
    command = [sys.executable, "-m", "ernie_pt", "pretrain", *flags, "--no_fused_ops"]
    said = subprocess.check_output([*command, "--dry_run", "--dry_run_steps", "3"], text=True)
    megabytes = row(said, "memory") * (1000 if " GB a process" in said else 1)
    kibibytes = int(run_python("-c", PEAK_OF_A_CHILD, *command).stdout)
    assert megabytes == pytest.approx(kibibytes * 1024 / 1e6, rel=0.15)


@pytest.mark.interop
def test_under_the_launcher_one_table_counts_all_ranks(tmp_path):
    data = pretraining.write_shard(tmp_path / "train.gz")
    flags = pretraining.flags(data, tmp_path / "run", bsz=3)
    output = launch(2, pretraining.SCRIPT, *flags, "--dry_run", "--no_fused_ops", cwd=tmp_path).stdout
    assert not (tmp_path / "run").exists()
    pretrain(pretraining.options(data, tmp_path / "run", bsz=6, fused_ops=False))
    assert row(output, "tokens") == column(tmp_path / "run", "tokens")[-1]
