"""The learning rate of each update."""

import logging
import math
from collections.abc import Callable

from ernie_pt.runs.options import OptimizerOptions

logger = logging.getLogger(__name__)

Schedule = Callable[[int, int], float]
"""From the updates that the stage has done, and the run's tokens including this update's."""

_FALLS: dict[str, Callable[[float], float]] = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda done: 1.0,
}


def make_schedule(
    options: OptimizerOptions, steps: int, default_rate: float, default_warmup: int
) -> Schedule:
    """Make a warm-up and a fall. When it counts steps, neither the first nor the last has a rate of zero."""
    peak = default_rate if options.lr is None else options.lr
    warmup = default_warmup if options.warmup_steps is None else options.warmup_steps
    if warmup > steps and not options.decay_tokens:
        logger.warning(
            "The run ends at step %d, inside its warm-up of %d: lower --warmup_steps.", steps, warmup
        )

    def fall(done: float) -> float:
        return peak * max(options.min_lr_ratio, _FALLS[options.schedule](min(done, 1.0)))

    def rate(step: int, tokens: int) -> float:
        if options.decay_tokens is None:
            return (
                peak * (step + 1) / warmup
                if step < warmup
                else fall((step - warmup) / max(steps - warmup, 1))
            )
        if tokens < options.warmup_tokens:
            return peak * tokens / options.warmup_tokens
        return fall((tokens - options.warmup_tokens) / max(options.decay_tokens - options.warmup_tokens, 1))

    return rate


def mobilebert_schedule(peak: float, end: float, warmup: int, steps: int) -> Schedule:
    """Make MobileBERT's schedule: a linear fall from step 0, which a warm-up rises from zero to meet."""

    def fall(step: int) -> float:
        return end + (peak - end) * (1 - min(step, steps) / steps)

    return lambda step, tokens: fall(warmup) * step / warmup if step < warmup else fall(step)
