"""A file of examples, and the shapes that every reader of one gives."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.lines import STDIN, display_name, read_lines


@dataclass
class Source:
    path: str | Path
    encoding: str | None = None

    @cached_property
    def lines(self) -> list[str]:
        return [line for _, line in read_lines(self.path, self.encoding)]

    @cached_property
    def name(self) -> str:
        return display_name(self.path)

    @property
    def suffix(self) -> str:
        """In lower case, and without that of the compression."""
        if self.path == STDIN:
            return ".txt"
        suffixes = Path(self.path).name.lower().split(".")[1:]
        return next((f".{s}" for s in reversed(suffixes) if s not in ("gz", "bz2", "xz", "zst")), "")

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"


@dataclass(frozen=True, slots=True)
class Record:
    """A row of a table, or a JSON object."""

    place: str
    values: dict[str, Any]
    """By `column_key`."""

    def __getitem__(self, name: str) -> Any:
        self.require([name])
        return self.values[column_key(name)]

    def require(self, names: list[str]) -> None:
        for name in names:
            if name not in self:
                raise InputError(f"{self.place}: there is no {name!r}, only {listing(list(self.values))}.")

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.values


@dataclass(slots=True)
class Example:
    id: str | int
    place: str
    texts: list[str]
    """One text or two; a query and its candidates; words; or a question and its passage."""
    label: Any = None
    """A label name; a number; a relevance for each candidate; a tag for each word; or a list of answers,
    each (text, first character or None)."""
    candidate_ids: list[str | int] = field(default_factory=list)
    sentence: str | None = None
    """The text that was cut into the words of a tagging example, if the file did not list them."""
    tokenised: list[Record] = field(default_factory=list)
    """The lines of a preprocessed file, which take the place of `texts`."""


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def listing(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    """Safe to print, whatever the names hold."""
    shown = ", ".join(f"{name!r:.40}" for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
