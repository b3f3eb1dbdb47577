"""Records that have each of the task's columns, in any of the formats of `text.records`."""

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile


def matches(file: DataFile) -> bool:
    """Tell whether a record format recognises the file."""
    return file.records is not None


def read(file: DataFile) -> list[Example]:
    """Read the records, after a check that each has every wanted column."""
    records = file.records or []
    for record in records:
        record.require(file.wanted)
    return file.examples_from(records)
