"""Real ranks under Paddle's launcher, and what may befall them in a week."""

import re
import resource
import signal

import pytest

from ernie_pt import InspectOptions, inspect
from ernie_pt.runs import checkpoints
from tests import soak
from tests.support import Launch, free_port, launcher_arguments, refusal, small_runs
from tests.support.pretraining import assert_close_runs, assert_same_run, column, write_shard

pytestmark = pytest.mark.soak
ENDLESS = {"steps": 100_000, "fused_ops": False}


def started(job, folder, launcher_flags=(), **changes):
    command = small_runs.launched(
        job, folder, folder / "run", launcher_flags=launcher_flags, **ENDLESS | changes
    )
    return Launch(command, folder, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))


def wait_for_step(launch, folder, step=3):
    launch.wait_until(lambda: soak.last_step(folder / "run") >= step)


def rank_log(folder, rank, log_dir="log"):
    text = (folder / log_dir / f"workerlog.{rank}").read_text()
    assert "Traceback" not in text, text
    return text


@pytest.mark.parametrize("job, kills, seed", [("pretrain", 3, 1), ("distill", 3, 2), ("finetune", 3, 3)])
def test_a_run_that_is_killed_again_and_again_ends_bit_identical(job, kills, seed, tmp_path):
    assert soak.soak(job, kills, seed, tmp_path, fused_ops=job == "pretrain")["SIGKILL to a rank"] >= 1


def test_ctrl_c_saves_on_a_step_that_all_agree_on(tmp_path):
    with started("distill", tmp_path) as launch:
        wait_for_step(launch, tmp_path)
        launch.process.send_signal(signal.SIGINT)
        launch.finish(timeout=30)  # the launcher's grace period
    step = soak.saved_step(tmp_path / "run")
    assert step == soak.last_step(tmp_path / "run")
    assert all(f"Stopped at step {step}." in rank_log(tmp_path, rank) for rank in (0, 1))


DYING = """
import os, paddle
from ernie_pt.cli.main import run_command
from ernie_pt.train.parallel.ranks import Ranks

if {over_gloo}:
    Ranks.share_a_node = lambda self: False

def backward(self, calls=iter(range(99)), real=paddle.Tensor.backward):
    if next(calls) == 3 and os.environ["PADDLE_TRAINER_ID"] == "1":
        os.kill(os.getpid(), 9)
    real(self)

paddle.Tensor.backward = backward
run_command("pretrain")
"""


@pytest.mark.parametrize("over_gloo", [True, False], ids=["over gloo", "through memory"])
def test_a_rank_that_dies_while_gradients_travel_is_the_one_that_is_blamed(tmp_path, over_gloo):
    (tmp_path / "dying.py").write_text(DYING.format(over_gloo=over_gloo))
    flags = small_runs.flags("pretrain", tmp_path, tmp_path / "run", fused_ops=False, num_workers=1)
    with Launch(launcher_arguments(2, "dying.py", *flags), tmp_path) as launch:
        assert launch.finish() != 0
        assert re.search(r"rank 1 status failed .* code -9", launch.output())
    assert "Traceback" not in rank_log(tmp_path, 0)
    if over_gloo:  # outside the backward pass, a rank waits for the launcher to name the dead one
        assert "rank 0 has lost another rank" in rank_log(tmp_path, 0)


def test_a_rank_that_hangs_ends_the_run(tmp_path):
    with started("finetune", tmp_path) as launch:
        wait_for_step(launch, tmp_path)
        launch.ranks()[1].suspend()
        assert launch.finish(timeout=90) != 0
        assert "has not answered for 30 s" in launch.output() and "Traceback" not in launch.output()


def test_a_dead_loader_ends_every_rank_with_its_cause(tmp_path):
    with started("pretrain", tmp_path) as launch:
        wait_for_step(launch, tmp_path)
        (loader,) = (each for each in launch.ranks()[1].children() if "-c" in each.cmdline())
        loader.kill()
        assert launch.finish(timeout=30) != 0
    assert all(f"loader process {loader.pid} was ended by SIGKILL" in rank_log(tmp_path, n) for n in (0, 1))


def test_ranks_whose_launcher_died_as_they_started_do_not_train_on(tmp_path):
    with started("pretrain", tmp_path) as launch:
        launch.wait_until(lambda: len(launch.ranks()) == 2)
        launch.ranks()[1].kill()  # as if it had never been started
        launch.process.kill()
        launch.finish(timeout=60)
    assert "The launcher ended before training began" in rank_log(tmp_path, 0)


def test_a_second_run_in_the_folder_is_refused_and_does_no_harm(tmp_path):
    arguments = small_runs.flags("finetune", tmp_path, tmp_path / "run", **ENDLESS)
    with Launch(["-m", "ernie_pt", "finetune", *arguments], tmp_path) as first:
        wait_for_step(first, tmp_path)
        first.process.suspend()
        assert "Another run is writing" in refusal("finetune", *arguments)
        first.process.resume()
        first.process.terminate()
        assert first.finish(timeout=30) == 143
    steps = column(tmp_path / "run", "lr")
    assert len(steps) == soak.saved_step(tmp_path / "run") >= 3


def on_two_nodes(folder, *changes):
    """Each node has its own --save_dir. Gives the exit statuses."""
    meeting = ["--nnodes", 2, "--master", f"127.0.0.1:{free_port()}"]

    def node(rank):
        own = [*meeting, "--rank", rank, "--log_dir", f"log{rank}"]
        command = small_runs.launched(
            "pretrain", folder, folder / f"disk{rank}", ranks=1, launcher_flags=own, **changes[rank]
        )
        return Launch(command, folder)

    with node(0) as first, node(1) as second:
        return first.finish(), second.finish()


def test_nodes_that_see_different_checkpoints_resume_from_the_first_ones(tmp_path):
    same = {"dropout": 0.0, "global_bsz": 6, "fused_ops": False, "num_workers": 0}
    small_runs.train("pretrain", tmp_path, tmp_path / "unbroken", **same)
    for disk, seed in (("disk0", 0), ("disk1", 5)):
        for _ in range(2):
            small_runs.train("pretrain", tmp_path, tmp_path / disk, **same, seed=seed, max_time=0)
    assert on_two_nodes(tmp_path, same, same) == (0, 0)
    assert "Resuming from step 2" in rank_log(tmp_path, 0, "log1")
    assert_close_runs(tmp_path / "disk0", tmp_path / "unbroken")


def test_nodes_with_different_data_or_batches_are_told_so(tmp_path):
    small_runs.train("pretrain", tmp_path, tmp_path / "disk0", max_time=0)
    other = {"data_dir": write_shard(tmp_path / "other.gz", seed=9), "fused_ops": False}
    assert on_two_nodes(tmp_path, {"fused_ops": False}, other) == (1, 1)
    for log_dir in ("log0", "log1"):
        message = rank_log(tmp_path, 0, log_dir)
        assert re.search(r"data: \w+ and \w+\n  global batch: 3 and 6\n.* add --global_bsz 3", message)


def test_two_ranks_count_damage_once_and_name_the_batch_that_was_not_finite(tmp_path):
    data = small_runs.built_folder(tmp_path / "data", documents=3600)  # two lanes
    (data / "train-00002.gz").unlink()
    with started("pretrain", tmp_path, data_dir=data, skip_damaged_shards=True, lr=1e30) as launch:
        assert launch.finish() != 0
    assert set(column(tmp_path / "run", "damaged_shards")) == {1}
    message = rank_log(tmp_path, 1).partition("not finite")[2]
    step = int(re.search(r"--step (\d+)", message)[1])
    examples = inspect(InspectOptions(data=str(tmp_path / "run"), step=step))["examples"]
    assert re.findall(r"\n  (.*record \d+)", message) == [example["origin"] for example in examples]


@pytest.mark.parametrize(
    "job, room, changes",
    [
        ("pretrain", 100_000, {"eval_steps": 2}),
        ("finetune", 4000, {"steps": 30, "eval_steps": 0}),
        ("distill", 100_000, {}),
    ],
    ids=["in the best model", "in metrics.jsonl", "in a checkpoint"],
)
def test_a_full_disk_says_what_is_needed_and_loses_nothing_saved(job, room, changes, tmp_path):
    run, changes = tmp_path / "run", {"save_steps": 0, "fused_ops": False, **changes}
    small_runs.train(job, tmp_path, tmp_path / "unbroken", **changes)
    small_runs.train(job, tmp_path, run, **changes, max_time=0)
    message = refusal(
        job,
        *small_runs.flags(job, tmp_path, run, **changes),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert re.search(r"Could not write .*needs (about )?[\d.]+ MB", message), message
    assert checkpoints.newest_intact(run).state().step == 1 and not soak.is_saving(run)
    small_runs.train(job, tmp_path, run, **changes)
    assert_same_run(run, tmp_path / "unbroken")
