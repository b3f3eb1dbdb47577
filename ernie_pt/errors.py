"""The error that a user can put right, and the checks of options that raise it."""

import difflib
import math
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin

from propeller_data.errors import InputError

__all__ = ["InputError", "did_you_mean", "require_choices", "require_range"]


def require_range(options: object, *names: str, low: float, high: float = math.inf) -> None:
    """Refuse each named option that is set and is not a finite number from `low` to `high`."""
    for name in names:
        value = getattr(options, name)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise InputError(f"--{name} is {value}, but must be {allowed}.")


def require_choices(options: Any) -> None:
    """Refuse a value outside its field's `Literal`. The flag parser does not see Python's callers."""
    for field in fields(options):
        value = getattr(options, field.name)
        for kind in (field.type, *get_args(field.type)):
            if get_origin(kind) is Literal and isinstance(value, str) and value not in get_args(kind):
                raise InputError(
                    f"--{field.name} is {value!r}, but must be one of {', '.join(get_args(kind))}."
                )


def did_you_mean(word: str, known: Iterable[str], otherwise: str, cutoff: float = 0.6) -> str:
    """Suggest the `known` name that is nearest to `word`, or return `otherwise` if none is near."""
    nearest = difflib.get_close_matches(word[:80], list(known), n=1, cutoff=cutoff)
    return f"Did you mean {nearest[0]}?" if nearest else otherwise
