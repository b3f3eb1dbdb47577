"""The table of record formats. A new format is one module with a reader, and one entry here."""

from collections.abc import Callable, Iterator

from ernie_pt.text.json_records import read_if_json
from ernie_pt.text.source import Columns, Record, Source
from ernie_pt.text.tables import read_if_table

RecordReader = Callable[[Source, Columns], Iterator[Record] | None]
"""Gives a file's records one at a time, or None if the file has another format."""

FORMATS: dict[str, RecordReader] = {
    "json": read_if_json,
    "table": read_if_table,
}
"""Tried in this order. A binary format goes first, because the others read the file as text."""


def read_records(source: Source, columns: Columns) -> Iterator[Record] | None:
    """Read the file in the first format that recognises it; return None if none does.

    A record may lack a wanted column, which `Record.require` refuses.
    """
    for read in FORMATS.values():
        if (records := read(source, columns)) is not None:
            return records
    return None
