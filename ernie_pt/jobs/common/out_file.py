"""The one file that a command writes, at a path that the user chose."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ernie_pt.errors import InputError
from ernie_pt.hub import MODEL_FILES
from ernie_pt.model.formats.task_heads import HEADS_FILE
from ernie_pt.text.lines import STDIN
from propeller_data.atomic import atomic_path, naming, remove_stale

_STDIN, _STDOUT, _STDERR = range(3)


def refuse_inputs(out: Path, inputs: Iterable[str | Path | None]) -> None:
    """Refuse an `out` that is one of the inputs, under any name. A folder stands for a model's files."""
    if not os.path.isfile(out):
        return
    for given in filter(None, inputs):
        names = (*MODEL_FILES, HEADS_FILE, "ckpt.bin") if os.path.isdir(given) else ("",)
        for file in (Path(given, name) for name in names):
            if _is_same(out, _STDIN if given == STDIN else file):
                what = "standard input's file" if given == STDIN else f"the input file {file}"
                raise InputError(f"--out {out} is {what}. Choose another name.")


def is_stream(out: Path) -> bool:
    """Tell whether `out` can only be appended to: a pipe, a device, or the file behind /dev/stdout."""
    with suppress(FileNotFoundError, NotADirectoryError):
        is_redirected = os.path.islink(out) or out.parent.is_symlink()
        return not stat.S_ISREG(os.stat(out).st_mode) or (
            is_redirected and (_is_same(out, _STDOUT) or _is_same(out, _STDERR))
        )
    return False


@contextmanager
def out_file(out: Path) -> Iterator[IO[bytes]]:
    """Open `out` for writing. A file, or a link's target, changes only if the block succeeds."""
    if is_stream(out):
        with naming(out), out.open("ab") as file:
            yield file
        return
    target = Path(os.path.realpath(out))
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_stale(target)
    with atomic_path(target) as scratch, scratch.open("wb") as file:
        with suppress(OSError):  # a private file stays private
            scratch.chmod(stat.S_IMODE(target.stat().st_mode))
        yield file


def _is_same(out: Path, other: Path | int) -> bool:
    try:
        return os.path.samestat(os.stat(out), os.stat(other))
    except OSError:
        return False
