"""Chooses the examples and the steps of a run: from a budget of minutes, or from a length that was given."""

import logging
import math
import random
import time
from dataclasses import replace

from ernie_pt.host.memory import resident_bytes, usable_bytes
from ernie_pt.jobs.common.budget import Plan, plan_record, step_seconds, stored_plan
from ernie_pt.jobs.compress.examples import length_of
from ernie_pt.jobs.compress.planner import Planner
from ernie_pt.jobs.compress.stream import batch_of
from ernie_pt.train.device import backend_for
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)

MOST_PASSES = 20
_KINDS = {"max_examples": int, "max_steps": int}
_TEACHER_SHARE, _CACHE_SHARE = 0.5, 0.4
_TIMED_BATCHES, _TIMED_SHARE, _MOST_TIMED_SECONDS = 6, 0.01, 10
_SECONDS_AT_THE_END = 15  # for the last save and the export


def plan_length(planner: Planner, began: float) -> Run:
    """Lay out the run. A budget counts from `began`, and a stored run keeps the plan that it has."""
    options, batch_size, records = planner.options, planner.share.global_batch, {}
    count, steps = options.max_examples, options.max_steps
    if options.budget_minutes:
        ranks = Ranks.from_launcher()
        ranks.connect()
        plan = ranks.on_leader(lambda: stored_plan(options, options.budget_minutes, _KINDS))
        plan = plan or ranks.gather(_new_plan(planner, ranks, began + 60 * options.budget_minutes))[0]
        count, steps, records = (
            plan["max_examples"],
            plan["max_steps"],
            plan_record(options.budget_minutes, plan),
        )
    examples = planner.examples.first(count or (steps and steps * batch_size))
    one_pass = math.ceil(len(examples) / batch_size)
    steps = steps or math.ceil(round((options.epochs or 1) * one_pass, 6))
    planner.teacher.forget()
    planner.teacher.room = _cache_bytes() if steps > one_pass else 0
    logger.info(
        f"Run: {steps:,} steps of {batch_size} examples, in {steps / one_pass:.1f} passes over "
        f"{len(examples):,}; processes: {planner.share.ranks}."
    )
    return replace(planner.lay_out(examples, steps), records=records)


def _cache_bytes() -> int:
    return int(_CACHE_SHARE * (usable_bytes() - resident_bytes()))


def _new_plan(planner: Planner, ranks: Ranks, deadline: float) -> Plan:
    """Give the teacher at most half the time, to see each example once, and the student the rest."""
    options, batch_size = planner.options, planner.share.global_batch
    seconds = 60 * (options.budget_minutes or 0)
    teaching, learning, size = _costs(planner, ranks, min(_TIMED_SHARE * seconds, _MOST_TIMED_SECONDS))
    scored = sum(map(length_of, planner.held_out.examples)) * (1 if planner.held_out.has_labels else 2)
    left = deadline - time.monotonic() - _SECONDS_AT_THE_END - scored * (teaching + learning) * ranks.count
    left = max(left, seconds / 4)
    # A student as slow as its teacher gains nothing from a second pass.
    characters = left / max(teaching / _TEACHER_SHARE, teaching + learning)
    characters = min(characters, max(_cache_bytes() / size, left / (teaching + learning)))
    count = max(planner.examples.count_within(characters, options.max_examples), 1)
    characters = sum(map(length_of, planner.examples.first(count)))
    passes = min((left - characters * teaching) / (characters * learning), MOST_PASSES)
    if passes == MOST_PASSES and not options.max_examples:
        logger.info("The examples run out before the budget does. More --text should give a better student.")
    return {"max_examples": count, "max_steps": max(round(passes * math.ceil(count / batch_size)), 1)}


def _costs(planner: Planner, ranks: Ranks, least_seconds: float) -> tuple[float, float, float]:
    """Measure, for each character, the seconds of the teacher and of the student, and the bytes cached."""
    share, teacher = planner.share, planner.teacher
    pool = planner.examples.first(planner.options.max_examples or 20_000)
    sample = random.Random(0).sample(pool, min(len(pool), _TIMED_BATCHES * share.global_batch))
    run, batches = planner.lay_out(sample, 10**6), math.ceil(len(sample) / share.global_batch)
    steps = run.stages[0].stream.open(share)
    own = [batch.teacher for _ in range(batches) for batch in next(steps).batches]
    with backend_for(run).inference():
        teacher.teach(batch_of(sample[:2], planner.maker))  # the first pass also allocates
        teacher.room, began = _cache_bytes(), time.monotonic()
        size = sum(array.nbytes for batch in own for array in teacher.teach(batch))
        teaching = max(ranks.gather(time.monotonic() - began))
    characters = sum(map(length_of, sample))
    learning = step_seconds(run, ranks, least_seconds) * batches
    return teaching / characters, learning / characters, max(size, 1) / characters
