"""Turns a failed allocation, on the host or on a GPU, into one line that says which options need less."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ernie_pt.errors import InputError

# A backward pass wraps the MemoryError in an OSError, and CUDA's libraries have errors of their own.
_ON_THE_GPU = r"Out of memory error on GPU|CUDA error\(2\)|_STATUS_ALLOC_FAILED"
_ANYWHERE = rf"MemoryError|ResourceExhausted|bad_alloc|{_ON_THE_GPU}"


class OutOfMemoryError(InputError, MemoryError):
    """A job does not fit in memory. The message says which options make it smaller."""


@contextmanager
def explaining_exhaustion(options: object, circumstance: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (MemoryError, OSError, RuntimeError, SystemError) as error:
        if not isinstance(error, MemoryError) and not re.search(_ANYWHERE, str(error)):
            raise
        place = "The GPU" if re.search(_ON_THE_GPU, str(error)) else "The host"
        raise OutOfMemoryError(f"{place} ran out of memory{circumstance}. {remedy(options)}") from None


def remedy(options: object) -> str:
    """Name those of a job's options that save memory."""
    if not hasattr(options, "accum_steps"):
        return "Lower --bsz." if hasattr(options, "bsz") else "Free some, or raise the job's limit."
    text = "Lower --bsz, and raise --accum_steps by the same factor to keep the size of an update"
    if not getattr(options, "recompute", True):
        text += "; or add --recompute"
    return f"{text}. --dry_run with a small --bsz finds the largest that fits."
