"""The seeds of the kernels' dropout."""

import paddle


def rate_and_seed(rate: float) -> tuple[float, int]:
    """Check a dropout rate, and return it with a new seed."""
    if not 0 <= rate < 1:
        raise ValueError(f"a dropout rate must be at least 0 and below 1, not {rate}")
    # From Paddle's generator, so that `paddle.seed` and recompute govern it.
    return float(rate), int(paddle.randint(0, 2**31 - 1).item()) if rate else 0
