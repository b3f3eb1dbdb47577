"""How many steps a run is to take, and whether it has ended before them."""

import math
from contextlib import suppress
from typing import Any

from ernie_pt.jobs.report.curves import last_curves

_FOREIGN_OPTIONS = (KeyError, TypeError, ValueError, ArithmeticError)
"""What options raise that are missing, or not as a job of ours writes them."""


def progress_of(record: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    """Give the `planned` steps, or None if they are not known, and whether the run `stopped_early`."""
    planned, stopped_early = None, False
    with suppress(*_FOREIGN_OPTIONS):
        planned = record.get("steps") or _steps_of_options(run)
    with suppress(*_FOREIGN_OPTIONS):
        stopped_early = _is_out_of_patience(run) and run["end"]["step"] != planned
    return {"planned": planned if type(planned) is int else None, "stopped_early": stopped_early}


def _is_out_of_patience(run: dict[str, Any]) -> bool:
    """Apply the rule of --patience to the log, since a copied run may lack its checkpoints."""
    options = run["options"]
    if not options.get("patience"):
        return False
    best, bar = last_curves(run)[options["best_metric"]]["best"], options.get("best_threshold")
    counts = bar is None or best["sign"] * (best["value"] - bar) > 0
    return counts and best["lines_since"] >= options["patience"]


def _steps_of_options(run: dict[str, Any]) -> int | None:
    """Work out the steps of a run whose record lacks them, as an earlier release's does."""
    options = run["options"]
    if options.get("max_steps"):
        return options["max_steps"] + options.get("layer_steps", 0) * len(options.get("layer_map") or [])
    # Fit saves after each epoch. So does fine-tuning unless it is told otherwise, which its rate would show.
    lengths = [options["epochs"] * float(options[name]) for name in ("save_steps", "eval_steps")]
    guesses = [math.ceil(round(length, 6)) for length in lengths]
    return next((steps for steps in guesses if run["job"] == "fit" or _explains_rate(steps, run)), None)


def _explains_rate(steps: int, run: dict[str, Any]) -> bool:
    """Tell whether fine-tuning's linear schedule over `steps` gives the rate that was logged last."""
    options, rate = run["options"], last_curves(run)["lr"]
    step = max(piece["x"]["step"][-1] for piece in run["pieces"] if rate in piece["curves"])
    if options["warmup_steps"] is not None:
        warmup = options["warmup_steps"]
        if step <= warmup:
            return False  # any length would give this rate
    else:
        warmup = math.ceil(round(options["warmup"] * steps, 6))
    share = step / warmup if step <= warmup else (steps - step + 1) / max(steps - warmup, 1)
    return share < 1 and math.isclose(share * options["lr"], rate["last"], rel_tol=1e-4)
