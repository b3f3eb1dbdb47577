"""`--budget_minutes`: chooses the options that were left out, so that the run ends in about that time."""

import logging
import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ernie_pt.jobs.common.budget import Plan, plan_record, quietly, step_seconds, stored_plan
from ernie_pt.jobs.language.options import PretrainOptions, Usual
from ernie_pt.kernels.precision import FP32, choose_precision
from ernie_pt.model.config import PRESETS
from ernie_pt.prepare.corpus import find_files
from ernie_pt.runs.options import wanted_precision
from ernie_pt.train.estimate import in_time
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)

_KINDS = {"model": str, "precision": str, "vocab_size": int, "max_seqlen": int, "bsz": int, "max_steps": int}
_LEAST_TOKENS = {"mini": 0.8e6, "small": 30e6, "base": 300e6, "large": 3e9}
"""How many tokens a preset must get through to be chosen over the one before it."""
_MOST_PASSES = 40  # a larger model than that many passes can feed would learn the text by heart
_LONG_RUN_STEPS = 20_000
_TIMED_SHARE, _MOST_TIMED_SECONDS = 0.015, 20
_SECONDS_AROUND_STEPS = 10  # for the starting weights and the last save


def plan_to_budget(options: PretrainOptions, plan_run: Callable[..., Run]) -> Run:
    """Lay out the run by the plan in `save_dir` if that run has begun, or else by a new plan."""
    deadline = time.monotonic() + 60 * (options.budget_minutes or 0)
    ranks = Ranks.from_launcher()
    ranks.connect()
    plan = ranks.on_leader(lambda: stored_plan(options, options.budget_minutes, _KINDS))
    if plan is None:
        plan = _new_plan(options, plan_run, ranks, deadline)
    chosen = " ".join(f"--{name} {value}" for name, value in plan.items())
    logger.info("The plan for %g minutes: %s", options.budget_minutes, chosen)
    return replace(plan_run(_with_plan(options, plan)), records=plan_record(options.budget_minutes, plan))


def _is_open(options: PretrainOptions, name: str) -> bool:
    return getattr(options, name) is None or isinstance(getattr(options, name), Usual)


def _with_plan(options: PretrainOptions, plan: Plan, **more: Any) -> PretrainOptions:
    """Apply the plan where the options are open. A resume then refuses a given value that differs."""
    chosen = {name: value for name, value in plan.items() if _is_open(options, name)}
    return replace(options, budget_minutes=None, **chosen | more)


def _new_plan(options: PretrainOptions, plan_run: Callable[..., Run], ranks: Ranks, deadline: float) -> Plan:
    """Time a small model, and then the one that its speed suggests, and count the steps that fit."""
    plan = {name: value for name, value in _first_guess(options).items() if _is_open(options, name)}
    seconds = 60 * (options.budget_minutes or 0)

    def trial() -> tuple[Run, float]:
        with quietly():
            run = plan_run(_with_plan(options, plan, max_steps=10**6), for_timing=True)
        return run, step_seconds(run, ranks, min(_TIMED_SHARE * seconds, _MOST_TIMED_SECONDS))

    def steps_that_fit(run: Run, step_time: float) -> int:
        left = ranks.gather(deadline - time.monotonic())[0] - _SECONDS_AROUND_STEPS
        evaluating = step_time * _evaluation_in_steps(run)
        each = step_time + evaluating / (options.eval_steps or math.inf)
        return max(round(max(left - evaluating, seconds / 4) / each), 1)

    run, step_time = trial()
    if larger := _scaled_up(plan, run, steps_that_fit(run, step_time)):
        plan |= larger
        del run  # the next one needs its memory
        run, step_time = trial()
    plan["max_steps"] = steps_that_fit(run, step_time)
    end = (
        time.monotonic() + (plan["max_steps"] + _evaluation_in_steps(run)) * step_time + _SECONDS_AROUND_STEPS
    )
    late = end - deadline
    if ranks.is_leader and late > 0.15 * seconds:
        logger.warning("Preparing took most of the budget, so the run will end about %s late.", in_time(late))
    return plan


def _evaluation_in_steps(run: Run) -> float:
    """Count the training steps that take as long as one evaluation."""
    evaluation = run.stages[0].evaluation
    # It has no backward pass, which saves two thirds, unless a teacher's forward pass is most of a step.
    share = 1 if run.frozen_networks else 1 / 3
    return share * evaluation.rows / run.share.global_batch if evaluation else 0


def _first_guess(options: PretrainOptions) -> Plan:
    """Choose what needs no timing, and the smallest model and batch worth timing."""
    plan: Plan = {} if options.is_shaped else {"model": "mini"}
    if not wanted_precision(options) and (fastest := choose_precision("auto", options.fused_ops)) != FP32:
        plan["precision"] = fastest.name
    if options.text and not (options.vocab or options.is_shaped):
        plan["vocab_size"] = vocabulary_size(
            sum(map(os.path.getsize, find_files(options.text, options.save_dir)))
        )
    return plan | {"max_seqlen": 128 if options.from_pretrained else 64, "bsz": 32}


def vocabulary_size(text_bytes: int) -> int:
    """Size a vocabulary by the root of the size of its text's files, from 4,000 to 32,000 entries."""
    return 1000 * min(max(round(math.sqrt(text_bytes) / 240), 4), 32)


def _scaled_up(plan: Plan, run: Run, steps: int) -> Plan:
    """Change the open choices to suit a budget in which the timed run could take `steps` steps."""
    options: Any = run.options
    step_tokens, changes = run.share.global_batch * options.max_seqlen, {}
    if "model" in plan:
        most_tokens = _MOST_PASSES * run.stages[0].stream.steps_per_pass(run.share.global_batch) * step_tokens
        changes["model"] = choose_preset(steps * step_tokens, most_tokens)
        steps = round(steps * _cost("mini") / _cost(changes["model"]))
    for name in ("bsz",) if options.from_pretrained else ("max_seqlen", "bsz"):
        if name in plan and steps > _LONG_RUN_STEPS:
            changes[name], steps = 2 * plan[name], steps // 2
    return {name: value for name, value in changes.items() if value != plan[name]}


def choose_preset(mini_tokens: float, most_tokens: float) -> str:
    """Take the largest preset that would get through enough tokens, from how many `mini` would."""
    enough = [
        name
        for name, least in _LEAST_TOKENS.items()
        if min(mini_tokens * _cost("mini") / _cost(name), most_tokens) >= least
    ]
    return enough[-1] if enough else "tiny"


def _cost(preset: str) -> int:
    layers, width = PRESETS[preset]
    return layers * width**2
