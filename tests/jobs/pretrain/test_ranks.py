"""Real ranks under Paddle's launcher, against one process."""

import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from ernie_pt import pretrain
from tests.support import GOLDEN, free_port, launch, launcher_arguments
from tests.support.pretraining import SCRIPT, assert_close_runs, column, flags, options, write_shard

SAME = {"dropout": 0.0, "global_bsz": 7, "eval_data": str(GOLDEN / "shard.gz")}


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    """A single shard of several windows."""
    return write_shard(tmp_path_factory.mktemp("data") / "only.gz", documents=7000)


@pytest.fixture(scope="module")
def one_process(shard, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    pretrain(options(shard, folder, **SAME, bsz=7))
    return folder


def test_upstreams_command_line_with_every_flag(tmp_path):
    upstream = f"""--data_dir {GOLDEN}/*.gz --from_pretrained {GOLDEN}/model --save_dir out --max_seqlen 64
        --mask_rate 0.15 --check 0.5 --warmup_steps 4 --max_steps 20 --lr 1e-3 --wd 0.01 --bsz 4 --use_amp
        --run_config {{}} --hparam a=1 b=2 --hparam"""
    launch(1, SCRIPT, *upstream.split(), cwd=tmp_path)
    assert column(tmp_path / "out", "step") == [10, 20] and (tmp_path / "out" / "ckpt.bin").exists()
    assert "target_ids: [" in (tmp_path / "log" / "workerlog.0").read_text()


@pytest.mark.parametrize("ranks, bsz", [(2, 3), (3, 3)], ids=["two, accumulating unevenly", "three"])
def test_ranks_follow_one_process(shard, one_process, tmp_path, ranks, bsz):
    launch(ranks, SCRIPT, *flags(shard, tmp_path / "run", **SAME, bsz=bsz), cwd=tmp_path)
    assert_close_runs(tmp_path / "run", one_process)


def test_two_nodes_follow_one_process(shard, one_process, tmp_path):
    meeting = ["--nnodes", 2, "--master", f"127.0.0.1:{free_port()}"]
    nodes = []
    try:
        for rank in (0, 1):
            own = [*meeting, "--rank", rank, "--log_dir", f"log{rank}"]
            arguments = launcher_arguments(
                1, SCRIPT, *flags(shard, tmp_path / "run", **SAME), launcher_flags=own
            )
            nodes.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path))
        assert [node.wait(timeout=300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert_close_runs(tmp_path / "run", one_process)


def test_ranks_without_the_pair_task_share_memory_and_end_with_equal_weights(shard, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import sys, numpy, ernie_pt.jobs.pretrain.job as job, ernie_pt.cli.flags as cli\n"
        "import ernie_pt.train.gradients as gradients\n"
        "gradients.fused_allreduce_gradients = gradients.OverlappedReducer = None  # one node needs neither\n"
        "options = cli.parse_flags(job.PretrainOptions, sys.argv[1:], None, None)\n"
        "run = job.plan_run(options)\n"
        "job.train(run)\n"
        "numpy.savez(f'rank{run.share.rank}', **run.network.weights())\n"
    )
    launch(2, script, *flags(shard, tmp_path / "run", pair_task="none"), "--recompute", cwd=tmp_path)
    np.testing.assert_equal(*(dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in (0, 1)))
    assert len(column(tmp_path / "run", "mlm_loss")) == 6


def test_workers_of_a_killed_launcher_save_and_one_process_carries_on(shard, tmp_path):
    long = {"dropout": 0.0, "bsz": 3, "max_steps": 100_000, "warmup_steps": 1000, "num_workers": 1}
    folder, log = tmp_path / "run", tmp_path / "run" / "metrics.jsonl"
    command = [sys.executable, *launcher_arguments(2, SCRIPT, *flags(shard, folder, **long))]
    with subprocess.Popen(command, cwd=tmp_path) as launcher:
        while launcher.poll() is None and not (log.exists() and log.read_text().count("\n") >= 3):
            time.sleep(0.01)
        family = psutil.Process(launcher.pid).children(recursive=True)
        launcher.kill()
    deadline = time.monotonic() + 120
    while (left := [each for each in family if is_running(each)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in left:
        process.kill()
    assert len(family) >= 4 and not left

    long["max_steps"] = column(folder, "step")[-1] + 4
    pretrain(options(shard, folder, **long))
    pretrain(options(shard, tmp_path / "one", **long | {"bsz": 6}))
    assert_close_runs(folder, tmp_path / "one")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
