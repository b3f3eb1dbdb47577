"""Kills a two-rank run again and again, and compares what it ends with to an unbroken run's.

    python -m tests.soak --job pretrain --kills 50

Each kill is SIGKILL or SIGTERM, to the launcher or to a rank: during start-up, in a save, or some way into
training. Afterwards no process of the run may be left, and a checkpoint must open if there ever was one.
"""

import argparse
import itertools
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from ernie_pt.model.formats import read_model
from ernie_pt.runs import checkpoints
from ernie_pt.runs.metrics import read_metrics
from tests.support import Launch, pretraining, small_runs

STEPS_A_KILL = 14
SAVE_STEPS = 5
_MOMENTS = ("training", "a save", "training", "start-up")
_KINDS = list(itertools.product((signal.SIGKILL, signal.SIGTERM), ("the launcher", "a rank"), _MOMENTS))
_WORST = (signal.SIGKILL, "a rank", "a save")


def plan_kills(kills, draw):
    """Every kind once in a round. Even a short soak has the worst, as its last."""
    rounds = [kind for _ in range(kills) for kind in draw.sample(_KINDS, len(_KINDS))]
    return [*rounds[: kills - 1], _WORST]


def last_step(folder):
    return max((record["step"] for record in read_metrics(folder)), default=0)


def saved_step(folder):
    """Of the newest checkpoint, which must be whole."""
    newest = checkpoints.newest_first(folder)[:1]
    assert not any(each.damage() for each in newest)
    return newest[0].state().step if newest else 0


def is_saving(folder):
    return any(itertools.chain(folder.glob(".*.partial"), folder.glob("*/.*.partial")))


def kill_once(launch, folder, how, whom, moment, start_up, draw):
    goal = last_step(folder) + draw.randint(1, STEPS_A_KILL - SAVE_STEPS)
    if moment == "start-up":
        time.sleep(draw.uniform(0, 0.9 * start_up))
    if whom == "a rank":
        launch.wait_until(lambda: len(launch.ranks()) == 2)
    if moment != "start-up":
        launch.wait_until(lambda: last_step(folder) >= goal)
    ranks = launch.ranks()[: 1 if (how, whom, moment) == _WORST else 2]  # the first is the one that writes
    victim = draw.choice(ranks) if whom == "a rank" else launch.process
    if moment == "a save":
        launch.wait_until(lambda: is_saving(folder), pause=0.0005)
    time.sleep(draw.uniform(0, 0.03 if moment == "training" else 0.002))
    assert launch.process.poll() is None, "the run ended before this kill"
    victim.send_signal(how)


def soak(job, kills, seed, scratch, fused_ops=False):
    """Gives the number of kills of each kind."""
    draw, tally = random.Random(seed), Counter()
    steps = (kills + 1) * STEPS_A_KILL + 60  # a busy machine delays the kills
    shape = {
        "steps": steps,
        "save_steps": SAVE_STEPS,
        "eval_steps": 2 * SAVE_STEPS + 1,
        "fused_ops": fused_ops,
    }
    unbroken, broken = scratch / "unbroken", scratch / "broken"

    with Launch(small_runs.launched(job, scratch, unbroken, **shape), scratch) as launch:
        began = time.monotonic()
        launch.wait_until(lambda: last_step(unbroken))
        start_up = time.monotonic() - began
        assert launch.finish(timeout=1800) == 0, launch.output()

    command = small_runs.launched(job, scratch, broken, **shape)
    for number, (how, whom, moment) in enumerate(plan_kills(kills, draw), 1):
        before = saved_step(broken)
        with Launch(command, scratch) as launch:
            kill_once(launch, broken, how, whom, moment, start_up, draw)
            launch.finish(timeout=60)
        logged, saved = last_step(broken), saved_step(broken)
        report = f"{number}: {how.name} to {whom} in {moment}; logged step {logged}, saved {saved}"
        print(report, flush=True)
        assert before <= saved and logged - saved <= SAVE_STEPS, report
        if moment != "start-up" and (how, whom) != (signal.SIGKILL, "a rank"):
            assert logged == saved, report
        if (broken / "ernie_config.json").exists():
            read_model(broken)
        tally.update([f"{how.name} to {whom}", f"in {moment}"])
        tally["cut a file short"] += moment != "start-up" and is_saving(broken)

    with Launch(command, scratch) as launch:
        assert launch.finish(timeout=1800) == 0, launch.output()
    assert_same_ending(broken, unbroken, steps)
    return tally


def assert_same_ending(broken, unbroken, steps):
    pretraining.assert_same_run(broken, unbroken)
    assert [each["step"] for each in pretraining.records(broken) if "lr" in each] == list(range(1, steps + 1))
    one, other = (checkpoints.newest_intact(folder) for folder in (broken, unbroken))
    for arrays in ("weights", "moments"):  # with the heads and the projections that no model folder has
        np.testing.assert_equal(getattr(one, arrays)(), getattr(other, arrays)())
    np.testing.assert_equal(read_model(broken / "best").weights, read_model(unbroken / "best").weights)
    assert not is_saving(broken)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--job", choices=small_runs.JOBS, default="pretrain")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fused_ops", action="store_true", help="each start then takes longer")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ernie-pt-soak-") as scratch:
        tally = soak(flags.job, flags.kills, flags.seed, Path(scratch), flags.fused_ops)
    print(f"Bit-identical after {flags.kills} kills:", ", ".join(f"{n} {kind}" for kind, n in tally.items()))


if __name__ == "__main__":
    main()
