"""The one reader of records. A new format is one module with a reader, and one entry here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.formats.columnar import is_columnar, read_if_columnar
from ernie_pt.text.formats.json_records import read_if_json
from ernie_pt.text.formats.tables import read_if_table
from ernie_pt.text.formats.workbooks import is_workbook, read_if_workbook
from ernie_pt.text.source import Columns, Record, Records, Source

RecordReader = Callable[[Source, Columns], Records | None]
"""Gives a file's records one at a time, or None if the file has another format."""

FORMATS: dict[str, RecordReader] = {
    "columnar": read_if_columnar,
    "workbook": read_if_workbook,
    "json": read_if_json,
    "table": read_if_table,
}
"""Tried in this order. A binary format goes first, because the others read the file as text."""


def read_records(source: Source, columns: Columns) -> Records | None:
    """Read the file in the first format that recognises it; return None if none does.

    A record may lack a wanted column, which `Record.require` refuses.
    """
    for read in FORMATS.values():
        if (records := read(source, columns)) is not None:
            return records
    return None


def has_binary_records(source: Source) -> bool:
    """Tell whether the file is Parquet, Arrow or a workbook, which have records but no lines."""
    return is_columnar(source) or is_workbook(source)


def records_from(items: Iterable[Any], columns: Columns, name: str = "the given rows") -> Records:
    """Read a Python iterable of dicts or strings, once. A string fills the first wanted column."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"{name}: expected an iterable of strings or dicts, not {items!r:.60}.")
    if hasattr(items, "itertuples"):
        raise InputError(f'{name}: a DataFrame yields only its column names. Give its .to_dict("records").')
    return Records("Python objects", _items(items, columns, name))


def _items(items: Iterable[Any], columns: Columns, name: str) -> Iterator[Record]:
    for number, item in enumerate(items, 1):
        place = f"{name}, item {number}"
        if isinstance(item, str):
            yield Record.of(place, [(columns.wanted[0] if columns.wanted else "text", str(item))])
        elif isinstance(item, Mapping):
            yield Record.of(place, [(str(key), _plain(value)) for key, value in item.items()])
        else:
            raise InputError(f"{place}: expected a string or a dict, but found {item!r:.60}.")


def _plain(value: Any) -> Any:
    """Turn tuples, and numpy's arrays and numbers, into the values that JSON would give."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, Mapping) else value
