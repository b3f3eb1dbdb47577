"""Rows that a Python program gives in place of a file."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ernie_pt.text.records import records_from
from ernie_pt.text.source import Columns, Source

GivenRows = Iterable[str | Mapping[str, Any]]


@dataclass(eq=False)
class Rows(Source):
    """Strings or dicts, kept in a list so that they can be read again. `path` is their name in messages."""

    items: list[Any] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, items: GivenRows, name: str) -> "Rows":
        records_from(items, Columns([]), name)  # refuses what is not an iterable of rows
        return cls(name, items=list(items))

    def __deepcopy__(self, memo: Any) -> "Rows":
        return self

    def __str__(self) -> str:
        return self.name

    def json_lines(self) -> str:
        """Spell the rows as a file would. A string becomes the `text` of its row."""
        records = records_from(self.items, Columns([]), self.name)
        return "".join(json.dumps(record.values, default=str) + "\n" for record in records)

    def checksum(self) -> str:
        return hashlib.sha256(self.json_lines().encode()).hexdigest()[:16]


Data = Path | Rows
"""Where a task's examples are."""

if TYPE_CHECKING:
    RowsOption = str | PathLike[str] | GivenRows | Rows
else:  # a flag can only name a file
    RowsOption = str


def file_or_rows(given: RowsOption, name: str = "the given rows") -> str | Rows:
    """Take a string or a path for a file's name, and anything else for rows."""
    if isinstance(given, Rows):
        return given
    return str(given) if isinstance(given, str | PathLike) else Rows.of(given, name)


def source_of(data: str | Path | Source, encoding: str | None) -> Source:
    """Open a file, or pass on rows or a file that is open."""
    return data if isinstance(data, Source) else Source(data, encoding)
