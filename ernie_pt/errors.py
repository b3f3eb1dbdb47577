"""The error that a user can put right, and the checks of options that raise it."""

import math

from propeller_data.errors import InputError

__all__ = ["InputError", "require_range"]


def require_range(options: object, *names: str, low: float, high: float = math.inf) -> None:
    """Refuse each named option that is set and is not a finite number from `low` to `high`."""
    for name in names:
        value = getattr(options, name)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise InputError(f"--{name} is {value}, but must be {allowed}.")
