"""A file of records, what a reader is told about its columns, and the records that it gives back."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import accumulate, dropwhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from ernie_pt.errors import InputError
from ernie_pt.text.file_kinds import kind_of
from ernie_pt.text.lines import STDIN, Opener, Pass, display_name, open_stored
from ernie_pt.text.replay import Replay

_BLOCK_BYTES = 1 << 20


@dataclass
class Source:
    """A file, a pipe or standard input, which can be read any number of times in bounded memory.

    A *main* pass is the one that yields the records. The others only look at the layout, and report nothing.
    """

    path: str | Path
    encoding: str | None = None
    on_bad_line: Callable[[InputError], None] | None = None
    """If given, it sees each line or row that cannot be read, which is then left out."""
    on_bytes: Callable[[int], object] | None = None
    """Is told of each count of stored bytes that a main pass reads."""
    force_text: bool = False
    """Whether to read HTML and the like, which are otherwise refused."""
    max_bytes: int | None = None
    """The most that the file may hold, after decompression."""
    once: bool = False
    """Promises that nothing is read after the main pass, which then keeps no copy of a pipe."""

    def new_pass(self, main: bool = False) -> Pass:
        """Start from the first byte."""
        opener: Opener = partial(open_stored, self.path)
        if self._replay:
            opener = partial(self._replay.open, keep=not (main and self.once))
        on_bytes = self.on_bytes if main else None
        return Pass(self.name, opener, self.encoding, on_bytes, self.force_text, self.max_bytes)

    def numbered_lines(self, after: int = 0, main: bool = False) -> Iterator[tuple[int, str]]:
        """Start a new pass over the lines below line `after`, and yield each one's number and text."""
        on_bad_line = self.on_bad_line if main or not self.on_bad_line else lambda error: None
        lines = self.new_pass(main).lines(on_bad_line)
        return dropwhile(lambda line: line[0] <= after, lines) if after else lines

    def filled_lines(self, main: bool = False) -> Iterator[tuple[int, str]]:
        """Start a new pass that leaves out the blank lines."""
        return ((number, line) for number, line in self.numbered_lines(main=main) if line.strip())

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the bytes for random access, which takes a copy of a pipe or of a compressed file."""
        if not self._replay:
            with open(self.path, "rb") as stored:
                if stored.read(len(self._head)) == self._head:
                    stored.seek(0)
                    yield stored
                    return
        with TemporaryFile() as copy:
            with self.new_pass().binary() as content:
                shutil.copyfileobj(content, copy)
            copy.seek(0)
            yield copy

    def refuse(self, error: InputError) -> None:
        """Raise the error of one line or row, unless such errors go to `on_bad_line`."""
        if not self.on_bad_line:
            raise error from None
        self.on_bad_line(error)

    def holds_over(self, limit: int) -> bool:
        """Tell whether there are more bytes than this after decompression, without keeping any."""
        if limit not in self._holds_over:
            with self.new_pass().binary() as content:
                sizes = accumulate(map(len, iter(partial(content.read, _BLOCK_BYTES), b"")))
                self._holds_over[limit] = any(size > limit for size in sizes)
        return self._holds_over[limit]

    @cached_property
    def _holds_over(self) -> dict[int, bool]:
        return {}

    @cached_property
    def kind(self) -> str | None:
        """The file's entry in `file_kinds.KINDS`, such as parquet; None for plain text."""
        return kind_of(self._head)

    @cached_property
    def _head(self) -> bytes:
        with self.new_pass().binary() as content:
            return content.peek()

    @cached_property
    def _replay(self) -> Replay | None:
        return None if self.path != STDIN and os.path.isfile(self.path) else Replay(self.path)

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


class MissingColumnError(InputError):
    """A file that can only be a table lacks a wanted column."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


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
    optional: Sequence[str] | None = None
    """If given, the only other columns that it may read, so that Parquet and Arrow load no more."""
    verbatim: bool = False
    """Whether cells come as they are stored: with their outer spaces, and classes as numbers."""


@dataclass(frozen=True, slots=True)
class Record:
    """A row of a table, or a JSON object."""

    place: str
    values: dict[str, Any]
    """The cells, keyed by `column_key`."""

    @classmethod
    def of(cls, place: str, cells: Collection[tuple[str, Any]]) -> "Record":
        """Make a record from pairs of a name and a value, and keep all of those that share a key."""
        values = {column_key(name): value for name, value in cells}
        if len(values) < len(cells):
            shared: dict[str, list[tuple[str, Any]]] = {}
            for name, value in cells:
                shared.setdefault(column_key(name), []).append((name, value))
            values |= {key: _Rivals(each) for key, each in shared.items() if len(each) > 1}
        return cls(place, values)

    def __getitem__(self, name: str) -> Any:
        if (key := column_key(name)) not in self.values:
            self.require([name])
        value = self.values[key]
        return value.choose(name, self.place) if type(value) is _Rivals else value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self:
                raise InputError(f"{self.place}: there is no {name!r}, only {listing(list(self.values))}.")

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.values


@dataclass(frozen=True)
class _Rivals:
    """Cells whose names differ at most in letter case, underscores or spacing."""

    cells: list[tuple[str, Any]]

    def choose(self, name: str, place: str) -> Any:
        """Give the cell of exactly this name, or the value on which all agree."""
        values = [value for own, value in self.cells if own == name] or [value for _, value in self.cells]
        if any(value != values[0] for value in values[1:]):
            names = listing([own for own, _ in self.cells])
            raise InputError(
                f"{place}: {name!r} could be any of {names}. Give the exact name, or rename one."
            )
        return values[0]


@dataclass
class Records(Iterator[Record]):
    """A file's records, which come one at a time, and what is known of it before they do."""

    layout: str
    """The format in words, such as "JSON lines" or "CSV"."""
    rows: Iterator[Record]
    names: Sequence[str] = ()
    """Every column, as the file spells it, if it has a header or a schema."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """By `column_key`: the names of the classes that a column stores as numbers."""

    def __iter__(self) -> Iterator[Record]:
        return self.rows

    def __next__(self) -> Record:
        return next(self.rows)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Normalise a column's name, so that letter case, underscores and spacing do not matter."""
    return " ".join(name.replace("_", " ").split()).casefold()


def listing(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    """List the first names for a message, each quoted and cut short so that it is safe to print."""
    shown = ", ".join(f"{name!r:.40}" for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
