"""The watchdog, alone and over real ranks."""

import signal
import threading

import paddle
import pytest

from ernie_pt.kernels.device import on_cuda
from ernie_pt.train.parallel import watchdog_process
from ernie_pt.train.parallel.ranks import Ranks
from tests import soak
from tests.support import Launch, launcher_arguments, run_python, small_runs

WATCHED = """
import ctypes, os, subprocess, sys, time
watchdog = subprocess.Popen([sys.executable, sys.argv[1], str(os.getpid()), "5", "2"], stdin=subprocess.PIPE)
for _ in range(40):
    os.write(watchdog.stdin.fileno(), b".")
    time.sleep(0.1)
print("outlived the limit", flush=True)
ctypes.PyDLL(None).sleep(60)  # holds the interpreter
"""


def test_progress_spares_a_process_and_a_hang_that_holds_the_interpreter_does_not():
    result = run_python("-c", WATCHED, watchdog_process.__file__, check=False)
    assert (result.returncode, result.stdout) == (-signal.SIGKILL, "outlived the limit\n")
    assert result.stderr.startswith("error: rank 5 has not met the other ranks for 2 s (--watchdog_minutes)")


def test_the_limit_may_change_on_a_resume(tmp_path):
    small_runs.train("pretrain", tmp_path, tmp_path / "run", steps=2, max_time=0)
    assert small_runs.train("pretrain", tmp_path, tmp_path / "run", steps=2, watchdog_minutes=1).finished


def test_the_leaders_thread_runs_an_operator_before_its_work(monkeypatch):
    # On a GPU, that is what moves a thread to the rank's device.
    threads, zeros = [], paddle.zeros
    monkeypatch.setattr(paddle, "zeros", lambda shape: threads.append(threading.get_ident()) or zeros(shape))
    monkeypatch.setattr(Ranks, "sum", lambda self, values: values)
    monkeypatch.setattr(Ranks, "gather", lambda self, value: [value])
    assert Ranks(0, 2).on_leader(lambda: threads == [threading.get_ident()])


SLOW = """
import os, time
from ernie_pt.cli.main import run_command
from ernie_pt.jobs.language import corpora, plan

def once_slow(work, rank):
    delays = iter([22 if os.environ["PADDLE_TRAINER_ID"] == rank else 0])
    return lambda *arguments, **named: time.sleep(next(delays, 0)) or work(*arguments, **named)

corpora.held_out_batches = once_slow(corpora.held_out_batches, "1")
plan.publish = once_slow(plan.publish, "0")
run_command("pretrain")
"""


@pytest.mark.soak
def test_a_stopped_rank_ends_the_run_and_slow_work_in_its_resume_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    run = tmp_path / "run"
    # 15 s, which is well within gloo's own 30.
    same = {"watchdog_minutes": 0.25, "fused_ops": False, "save_steps": 2, "best_metric": None}
    with Launch(small_runs.launched("pretrain", tmp_path, run, steps=100_000, **same), tmp_path) as launch:
        launch.wait_until(lambda: soak.last_step(run) >= 3)
        launch.ranks()[1].suspend()
        assert launch.finish(timeout=90) != 0
    first, second = ((tmp_path / "log" / f"workerlog.{rank}").read_text() for rank in (0, 1))
    assert ("GPUs stand idle" in first) != on_cuda() and "Traceback" not in first + second
    assert "rank 0 has not met the other ranks for 15 s" in first and "has died or hangs" in first
    assert "This rank was stopped by a signal" in second

    saved = soak.saved_step(run)
    (tmp_path / "slow.py").write_text(SLOW)
    flags = small_runs.flags("pretrain", tmp_path, run, steps=saved + 2, **same)
    with Launch(launcher_arguments(2, "slow.py", *flags), tmp_path) as launch:
        assert launch.finish() == 0, launch.output()
        assert f"Resuming from step {saved}" in launch.output()
    assert soak.saved_step(run) == saved + 2
