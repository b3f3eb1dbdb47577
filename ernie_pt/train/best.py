"""Follows `--best_metric` through a run: its best step, and the patience that is left."""

import logging

from ernie_pt.errors import InputError
from ernie_pt.runs.folder import BEST_FOLDER
from ernie_pt.runs.metrics import lower_is_better, read_metrics
from ernie_pt.runs.options import LoopOptions
from ernie_pt.runs.state import RunState
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)


def check_options(run: Run) -> None:
    """Refuse a best metric that the run does not measure, and a patience that could never end it."""
    options = run.options
    known = [name for stage in run.stages if stage.evaluation for name in stage.evaluation.metrics]
    choices = ", ".join(dict.fromkeys(known)) or "none, as there is no held-out data"
    if options.best_metric and options.best_metric not in known:
        raise InputError(
            f"--best_metric {options.best_metric} is not a metric of this run. It has: {choices}."
        )
    if options.patience and not options.best_metric:
        raise InputError(f"--patience needs a --best_metric to watch. This run has: {choices}.")
    if options.patience and not options.eval_steps:
        raise InputError("--patience counts evaluations, so it cannot go with --eval_steps 0.")
    if options.patience and sum(stage.steps for stage in run.stages) <= (
        earliest := (options.patience + 1) * options.eval_steps
    ):
        logger.warning(
            f"--patience {options.patience} cannot stop the run before step {earliest:,}, and it is no "
            f"longer than that. It evaluates every {options.eval_steps:,} steps (--eval_steps)."
        )


def note_score(state: RunState, options: LoopOptions, score: float | None) -> bool:
    """Count an evaluation, and tell whether it is the best so far. An undefined score is None."""
    sign = -1 if lower_is_better(str(options.best_metric)) else 1
    bars = [bar for bar in (state.best, options.best_threshold) if bar is not None]
    if score is not None and all(sign * score > sign * bar for bar in bars):
        state.best, state.best_step, state.evaluations_since_best = score, state.step, 0
        return True
    state.evaluations_since_best += state.best is not None
    return False


def logged_step(options: LoopOptions, best: float) -> int | None:
    """Find the step of a best score in the log, for a checkpoint from before states held it."""
    records = read_metrics(options.save_dir)
    return next((each["step"] for each in records if each.get(str(options.best_metric)) == best), None)


def announce(state: RunState, options: LoopOptions, last_step: int) -> None:
    """Log why a finished run ended early, if it did, and where its best model is from."""
    if state.step < last_step:
        count = state.evaluations_since_best
        logger.info(
            f"Stopped early at step {state.step} of {last_step}: {options.best_metric} has not improved in "
            f"{count} evaluation{'s' * (count > 1)}. A --patience above {count} trains on from here."
        )
    if state.best_step is not None:
        logger.info(
            f"The best {options.best_metric} was {state.best:.4f}, at step {state.best_step}. "
            f"That model is in {options.save_dir / BEST_FOLDER}."
        )
