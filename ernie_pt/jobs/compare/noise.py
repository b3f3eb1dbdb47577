"""How far two means over seeds may differ by chance: the confidence interval of Welch's t-test."""

import math
from collections.abc import Sequence
from statistics import variance

import numpy as np

CONFIDENCE = 0.95
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def noise_between(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Compute half the width of the interval for the difference of the means. One score gives None."""
    if min(len(first), len(second)) < 2:
        return None
    parts = [(variance(scores) / len(scores), len(scores) - 1) for scores in (first, second)]
    squared_error = sum(part for part, _ in parts)
    if not squared_error:
        return 0.0
    freedom = 1 / sum((part / squared_error) ** 2 / count for part, count in parts)
    return _critical_t(freedom) * math.sqrt(squared_error)


def _critical_t(freedom: float) -> float:
    """Find the t within which Student's distribution has `CONFIDENCE` of its mass.

    With t = sqrt(freedom) * tan(angle), the density is a power of the cosine, which integrates easily.
    """
    scale = 2 * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        mass = scale * angle / 2 * (_WEIGHTS @ np.cos(angle / 2 * (_NODES + 1)) ** (freedom - 1))
        low, high = (angle, high) if mass < CONFIDENCE else (low, angle)
    return math.sqrt(freedom) * math.tan(low)
