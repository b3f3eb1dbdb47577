"""A file of records, what a reader is told about its columns, and the records that it gives back."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.lines import STDIN, display_name, read_lines

_SPOOL_MEMORY_BYTES = 1 << 24
_SPOOL_BLOCK_BYTES = 1 << 16


@dataclass
class Source:
    """A file, a pipe or standard input, whose lines can be read any number of times in bounded memory."""

    path: str | Path
    encoding: str | None = None

    def numbered_lines(self, after: int = 0) -> Iterator[tuple[int, str]]:
        """Start a new pass over the lines below line `after`, and yield each one's number and text."""
        lines = enumerate(self._spool, 1) if self._spool else read_lines(self.path, self.encoding)
        return islice(lines, after, None)

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        """Start a new pass that leaves out the blank lines."""
        return ((number, line) for number, line in self.numbered_lines() if line.strip())

    @cached_property
    def _spool(self) -> "_Spool | None":
        """Copy what can be read only once: telling a table's quoting, for one, takes a whole pass."""
        if self.path != STDIN and os.path.isfile(self.path):
            return None
        return _Spool(line for _, line in read_lines(self.path, self.encoding))

    @cached_property
    def name(self) -> str:
        return display_name(self.path)

    @property
    def suffix(self) -> str:
        """Give the file's suffix in lower case, looking past that of its compression."""
        if self.path == STDIN:
            return ".txt"
        suffixes = Path(self.path).name.lower().split(".")[1:]
        return next((f".{s}" for s in reversed(suffixes) if s not in ("gz", "bz2", "xz", "zst")), "")

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"


class _Spool:
    """Lines kept in a temporary file. Several passes over them may be under way at once."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._file = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for line in lines:
            self._file.write(f"{line}\n".encode(errors="surrogatepass"))

    def __iter__(self) -> Iterator[str]:
        position = 0
        while True:
            self._file.seek(position)
            if not (block := self._file.readlines(_SPOOL_BLOCK_BYTES)):
                return
            position = self._file.tell()
            yield from (line[:-1].decode(errors="surrogatepass") for line in block)


@dataclass(frozen=True)
class Header:
    """The column names of a delimited table, and where they were found."""

    names: list[str]
    delimiter: str
    line: int
    """0 if the names are not from the file."""


@dataclass(frozen=True)
class Columns:
    """What the caller knows of a file's columns."""

    wanted: Sequence[str]
    """The columns that it will read."""
    names: Sequence[str] = ()
    """Every column in order, for a table that has no header."""
    may_have_title: bool = True
    """Whether other lines may stand above the header."""
    accepts: Callable[[Source, Header], bool] = lambda source, header: True
    """Lets the caller turn down a file that has such a header, but another layout below it."""


@dataclass(frozen=True, slots=True)
class Record:
    """A row of a table, or a JSON object."""

    place: str
    values: dict[str, Any]
    """The cells, keyed by `column_key`."""

    def __getitem__(self, name: str) -> Any:
        self.require([name])
        return self.values[column_key(name)]

    def require(self, names: list[str]) -> None:
        for name in names:
            if name not in self:
                raise InputError(f"{self.place}: there is no {name!r}, only {listing(list(self.values))}.")

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.values


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Normalise a column's name, so that letter case, underscores and spacing do not matter."""
    return " ".join(name.replace("_", " ").split()).casefold()


def listing(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    """List the first names for a message, each quoted and cut short so that it is safe to print."""
    shown = ", ".join(f"{name!r:.40}" for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
