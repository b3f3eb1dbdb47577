"""What keeps a long run safe, where one process shows it. `test_failures.py` has the cases with ranks."""

import itertools
import shutil
from types import SimpleNamespace

import pytest

from ernie_pt import InputError, finetune, pretrain
from ernie_pt.runs import checkpoints
from ernie_pt.train import loop
from ernie_pt.train.guards import disk
from ernie_pt.train.guards import stop as stopping
from tests.support import GOLDEN, finetuning, pretraining, small_runs
from tests.support.pretraining import assert_same_run, column


def steps_saved(folder):
    return [state.step for state in checkpoints.states(folder)]


@pytest.mark.parametrize("job", small_runs.JOBS)
def test_a_run_that_is_always_out_of_time_gets_there_a_step_at_a_time(job, tmp_path):
    shape = {"steps": 4, "eval_steps": 2}
    small_runs.train(job, tmp_path, tmp_path / "unbroken", **shape)
    results = [small_runs.train(job, tmp_path, tmp_path / "run", **shape, max_time=0) for _ in range(4)]
    assert [(each.step, each.finished) for each in results] == [(1, False), (2, False), (3, False), (4, True)]
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_minutes_time_the_saves_and_the_stop(tmp_path, monkeypatch):
    """Each step takes a minute."""
    run, ticks = tmp_path / "run", itertools.count()
    clock = SimpleNamespace(
        monotonic=lambda: 60.0 * len(column(run, "lr")) if (run / "metrics.jsonl").exists() else 0.0,
        perf_counter=lambda: next(ticks),
    )
    for module in (loop, stopping):
        monkeypatch.setattr(module, "time", clock)
    timed = {"save_steps": 0, "save_minutes": 2, "max_time": 7, "keep_checkpoints": 9}
    assert small_runs.train("pretrain", tmp_path, run, steps=20, **timed).step == 8
    assert steps_saved(run) == [8, 6, 3]  # a step votes before it is logged


def test_a_damaged_checkpoint_does_not_count_among_those_kept(tmp_path):
    run = tmp_path / "run"
    small_runs.train("pretrain", tmp_path, run, steps=3, save_steps=2)
    (run / "checkpoints" / "step-00000003" / "weights.safetensors").write_bytes(b"")
    small_runs.train("pretrain", tmp_path, run, steps=4, save_steps=2)
    assert steps_saved(run) == [4, 2]


@pytest.mark.parametrize("job", small_runs.JOBS)
def test_a_model_whose_checkpoints_were_deleted_is_not_trained_over(job, tmp_path):
    run = tmp_path / "run"
    shutil.copytree(GOLDEN / "model", run / "best")
    with pytest.raises(InputError, match=r"best.* did not make"):
        small_runs.train(job, tmp_path, run)
    shutil.copytree(GOLDEN / "model", run, dirs_exist_ok=True)
    (run / "run.json").write_text("{}")
    with pytest.raises(InputError, match="no checkpoint to resume it from"):
        small_runs.train(job, tmp_path, run)


def test_too_little_room_is_warned_of_with_what_the_run_will_take(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda folder: SimpleNamespace(free=100_000))
    small_runs.train("pretrain", tmp_path, tmp_path / "run", steps=3, save_steps=1, keep_checkpoints=2)
    needed = float(caplog.text.partition("0.1 MB free, and the run's saves will need about ")[2].split()[0])
    used = sum(path.stat().st_size for path in (tmp_path / "run").rglob("*") if path.is_file()) / 1e6
    assert used < needed < 1.6 * used


def test_a_run_that_stopped_at_a_bad_shard_goes_on_past_it_and_counts_it(tmp_path, caplog):
    data = small_runs.built_folder(tmp_path / "data")

    def train(folder, **changes):
        return pretrain(pretraining.options(data, tmp_path / folder, fused_ops=False, **changes))

    train("run", max_time=0)
    (data / "train-00001.gz").write_bytes((data / "train-00001.gz").read_bytes()[::-1])
    with pytest.raises(InputError, match=r"train-00001\.gz: block 1 cannot be read"):
        train("run")
    shutil.copytree(tmp_path / "run", tmp_path / "stopped")
    assert train("run", skip_damaged_shards=True).finished
    assert column(tmp_path / "run", "damaged_shards") == [1] * 5
    assert f"damage in {data}/train-00001.gz" in caplog.text
    for max_time in (0, 0, None):
        train("stopped", skip_damaged_shards=True, max_time=max_time)
    assert_same_run(tmp_path / "stopped", tmp_path / "run")


def test_the_side_task_of_fine_tuning_passes_over_a_bad_shard(tmp_path):
    data = small_runs.built_folder(tmp_path / "data")
    (data / "train-00001.gz").write_bytes((data / "train-00001.gz").read_bytes()[::-1])
    labelled = finetuning.made_up(tmp_path, "a", "classification")
    tasks = finetuning.write_tasks(tmp_path, a=labelled, words={"task_type": "mlm", "train": "data"})
    same = {"from_pretrained": str(GOLDEN / "model"), "max_steps": 6}
    with pytest.raises(InputError, match=r"train-00001\.gz"):
        finetune(finetuning.options(tasks, tmp_path / "run", **same))
    assert finetune(finetuning.options(tasks, tmp_path / "run", **same, skip_damaged_shards=True)).finished
    assert column(tmp_path / "run", "damaged_shards")[-1] == 1
