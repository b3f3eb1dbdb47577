"""A file of examples, and the shapes that every reader of one gives."""

from dataclasses import dataclass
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


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def listing(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    """Safe to print, whatever the names hold."""
    shown = ", ".join(f"{name!r:.40}" for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
