"""A cache of compiled kernels that is only ever a help: a damaged or unwritable one costs a compilation."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class _ForgivingCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a pickle that is cut short raises almost anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)


def cached(dispatcher: Any) -> Any:
    """Do what numba's `cache=True` does, which has no setting for a damaged file."""
    dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    return dispatcher
