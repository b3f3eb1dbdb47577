"""What each job's `--budget_minutes` needs: the time of a step, and a plan that a resumed run keeps."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import pairwise
from statistics import median
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.kernels.operators import using
from ernie_pt.runs import checkpoints
from ernie_pt.runs.identity import TO_START_AFRESH
from ernie_pt.runs.options import LoopOptions
from ernie_pt.runs.state import RunState
from ernie_pt.train.device import backend_for
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run
from ernie_pt.train.update import Updater
from propeller_data.json_file import read_json_object
from propeller_data.versions import refuse_newer

Plan = dict[str, Any]
"""The options that the budget chose, by name."""

PLAN_FILE, FORMAT_VERSION = "budget.json", 1
_PLANNING_LOGGERS = ("ernie_pt.jobs", "ernie_pt.model", "ernie_pt.tasks", "ernie_pt.train", "propeller_data")
_WARM_STEPS = 3


def plan_record(minutes: float | None, plan: Plan) -> dict[str, dict[str, Any]]:
    """Give the `records` of a run that follows this plan."""
    return {PLAN_FILE: {"format_version": FORMAT_VERSION, "minutes": minutes, "options": plan}}


def stored_plan(options: LoopOptions, minutes: float | None, kinds: Mapping[str, type]) -> Plan | None:
    """Read the plan of the run in `save_dir`, if one has begun. `kinds` has the type of each option."""
    path = options.save_dir / PLAN_FILE
    if options.overwrite or not checkpoints.newest_first(path.parent):
        return None
    if not path.is_file():
        raise InputError(
            f"The run in {path.parent} was not planned by --budget_minutes. Resume it with the options that "
            f"it began with, {TO_START_AFRESH}."
        )
    stored = read_json_object(path)
    refuse_newer(path, stored.get("format_version"), FORMAT_VERSION)
    plan = stored.get("options")
    if not isinstance(plan, dict) or any(type(value) is not kinds.get(name) for name, value in plan.items()):
        raise InputError(f"{path} is damaged. Resume with the options of run.json, without --budget_minutes.")
    if stored.get("minutes") != minutes:
        raise InputError(
            f"The run in {path.parent} was planned for --budget_minutes {stored.get('minutes')}. "
            f"Give that to resume it, {TO_START_AFRESH}."
        )
    return plan


def step_seconds(run: Run, ranks: Ranks, least_seconds: float) -> float:
    """Train for at least `least_seconds` on every rank, without saving, and give the usual time of a step.

    That is the median, as early steps are slow whenever a matmul meets a new shape.
    """
    options, (stage,) = run.options, run.stages
    state = RunState(identity={}, batch_options={}, global_batch=run.share.global_batch)
    backend, ends = backend_for(run), list[float]()

    def vote() -> dict[str, float]:
        return {"enough": bool(ends) and time.monotonic() - ends[0] >= least_seconds}

    with (
        using(backend.operators),
        closing(stage.stream.open(run.share)) as steps,
    ):
        updater = Updater(stage, ranks, backend.precision, options.seed, True)
        for outcome in updater.take_steps(steps, state, vote=vote):
            if state.step >= _WARM_STEPS:
                ends.append(time.monotonic())
            if outcome.votes["enough"]:
                break
    return max(ranks.gather(median(end - start for start, end in pairwise(ends))))


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back what the real run will log again. The building of shards, which happens once, still logs."""
    loggers = [logging.getLogger(name) for name in _PLANNING_LOGGERS]
    levels = [each.level for each in loggers]
    for each in loggers:
        each.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)
