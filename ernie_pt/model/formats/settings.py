"""Says which file a mistaken setting or tensor came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.model.settings import Settings

__all__ = ["Settings", "blame"]


@contextmanager
def blame(place: Path) -> Iterator[None]:
    """Put `place` before the message of any mistake found in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
