"""The output folder of a job that turns one model into another."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ernie_pt.errors import InputError
from propeller_data.atomic import atomic_path, remove_stale


def require_empty(out: Path) -> None:
    """Refuse an `out` that holds anything. Call it before opening the model, as a download can take long."""
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Remove it, or choose another --out.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` if the block succeeds."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_stale(path)
    with atomic_path(path) as scratch:
        scratch.mkdir()
        yield scratch
