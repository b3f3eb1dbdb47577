import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from propeller_data.errors import InputError
from propeller_data.protocol import Share
from tests.support.corpora import Text
from tests.support.stream_checks import plain, take

SHARE = Share(200, 200)
SCRIPT = """
import os, sys, time
from propeller_data.corpus import open_corpus
from propeller_data.options import ExampleOptions
from propeller_data.protocol import Share
from propeller_data.stream import PretrainStream
from propeller_data.tokens import TokenSpace

print("started", flush=True)
space = TokenSpace(int(sys.argv[2]), 0, 1, 2, 3, 4)
stream = PretrainStream([open_corpus(sys.argv[1])], ExampleOptions(), space, seed=0, num_workers=2)
steps = stream.open(Share(8, 8))
next(steps)
print("training", flush=True)
sys.stdin.read()
"""


def loaders(parent=None):
    return [
        child
        for child in psutil.Process(parent).children()
        if "propeller_data.workers" in str(child.cmdline())
    ]


def have_ended(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(running, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(running, processes))


def test_workers_give_the_same_steps_outlive_stop_signals_and_end_on_close(prose):
    expected = take(prose.stream(), SHARE, 15)
    with closing(prose.stream(num_workers=2).open(SHARE)) as steps:
        found = [next(steps)]
        workers = loaders()
        for worker in workers:
            worker.send_signal(signal.SIGTERM)
            worker.send_signal(signal.SIGINT)
        found += [next(steps) for _ in range(14)]
    assert plain(found) == plain(expected)
    assert len(workers) == 2 and not any(worker.is_running() for worker in workers)
    assert plain(take(prose.stream(num_workers=1), SHARE, 3, expected[11].state)) == plain(expected[12:])


def test_a_dead_worker_ends_the_run_with_its_cause(prose):
    steps = prose.stream(num_workers=2).open(SHARE)
    next(steps)
    workers = loaders()
    workers[0].kill()
    with pytest.raises(ChildProcessError, match=f"loader process {workers[0].pid} was ended by SIGKILL"):
        for _ in range(100):
            next(steps)
    assert not any(worker.is_running() for worker in workers)


def test_a_worker_passes_on_what_is_wrong_with_a_shard(tmp_path):
    stream = Text.random(3).build(tmp_path).stream(num_workers=1)
    (tmp_path / "train-00000.gz").write_bytes(b"overwritten")
    with pytest.raises(InputError, match=r"train-00000\.gz.*checksum"):
        take(stream, SHARE, 1)


@pytest.mark.parametrize("ending", ["killed", "without closing"])
def test_a_script_without_a_main_guard_runs_once_and_leaves_no_worker(prose, tmp_path, ending):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "train.py", prose.corpus.name, str(prose.space.size)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as script:
        assert [script.stdout.readline() for _ in range(2)] == ["started\n", "training\n"]
        workers = loaders(script.pid)
        if ending == "killed":
            script.kill()
        assert script.communicate(timeout=30) == ("", "")
    assert len(workers) == 2 and have_ended(workers)
