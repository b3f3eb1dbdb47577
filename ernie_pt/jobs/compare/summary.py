"""Turns the scores of runs into means, best rates and differences."""

from statistics import fmean, stdev

from ernie_pt.jobs.compare.noise import noise_between
from ernie_pt.jobs.compare.result import (
    Collapse,
    Difference,
    ModelScores,
    RunScore,
    Scores,
    TaskScores,
    TaskSummary,
)
from ernie_pt.jobs.compare.store import Outcome

_ROUNDING = 1e-9


def collapse_of(outcome: Outcome, majority: float | None) -> Collapse | None:
    """Say in which way a run collapsed, or return None if it learned something."""
    if outcome.score is None:
        return "not finite"
    if outcome.is_constant:
        return "one constant prediction"
    if majority is not None and outcome.score <= majority + _ROUNDING:
        return "no better than the majority"
    return None


def summarise_model(
    name: str,
    is_random: bool,
    runs: dict[str, list[RunScore]],
    tasks: dict[str, TaskSummary],
    first: ModelScores | None,
) -> ModelScores:
    """Sum up a model's runs, which are by task, and measure it against the `first` model."""
    found = {
        task: _at_best_rate(runs[task], tasks[task], first.tasks[task] if first else None) for task in tasks
    }
    means = [fmean(scores) for scores in zip(*(each.by_seed for each in found.values()), strict=True)]
    return ModelScores(name, is_random, found, _over_seeds(means, first.overall if first else None))


def _at_best_rate(runs: list[RunScore], task: TaskSummary, first: Scores | None) -> TaskScores:
    # A run without a score still counts, as leaving it out would reward a model for diverging.
    stand_in = task.majority or 0.0
    by_rate = {
        rate: [stand_in if run.score is None else run.score for run in runs if run.lr == rate]
        for rate in task.rates
    }
    finite = {run.lr for run in runs if run.score is not None}
    best = max(by_rate, key=lambda rate: (rate in finite, fmean(by_rate[rate])))
    return TaskScores(**vars(_over_seeds(by_rate[best], first)), lr=best, runs=runs)


def _over_seeds(scores: list[float], first: Scores | None) -> Scores:
    return Scores(
        by_seed=scores,
        mean=fmean(scores),
        spread=stdev(scores) if len(scores) > 1 else None,
        difference=_difference(scores, first.by_seed) if first else None,
    )


def _difference(scores: list[float], first: list[float]) -> Difference:
    points, noise = fmean(scores) - fmean(first), noise_between(scores, first)
    if noise is None:
        return Difference(points, None, "cannot tell")
    if abs(points) <= noise + _ROUNDING:
        return Difference(points, noise, "within noise")
    return Difference(points, noise, "better" if points > 0 else "worse")
