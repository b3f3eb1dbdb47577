"""Excel's .xlsx files, a row at a time, through openpyxl."""

import datetime
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

from ernie_pt.errors import InputError
from ernie_pt.text.formats.extras import import_extra
from ernie_pt.text.formats.tables import LINES_SEARCHED, named_rows
from ernie_pt.text.source import Columns, MissingColumnError, Record, Records, Source, column_key, listing

MAX_WORKBOOK_BYTES = 1 << 29
"""After decompression. A workbook's distinct texts are all held in memory."""


class _Table(NamedTuple):
    sheet: str
    line: int
    """The header's row, or 0 if the names are not from the file."""
    names: list[str]


def is_workbook(source: Source) -> bool:
    """Tell an .xlsx file by its first bytes, or a zip archive by its suffix."""
    return source.kind == "xlsx" or (source.kind == "zip" and source.suffix in (".xlsx", ".xlsm"))


def read_if_workbook(source: Source, columns: Columns) -> Records | None:
    """Read the one sheet that has the wanted columns. Every cell is text, as in a CSV file."""
    if not is_workbook(source):
        return None
    with _opened(source) as book:
        table = _find_table(source, book, columns)
    return Records(f"Excel, sheet {table.sheet!r}", _records(source, table, columns), table.names)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    openpyxl = import_extra("openpyxl", "xlsx", source.name)
    with source.seekable() as file:
        try:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{source.name} holds over {MAX_WORKBOOK_BYTES:,} bytes, counted after decompression. "
                    "Save it as CSV."
                )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and other parts that are not read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield book
        except InputError:
            raise
        except Exception as error:  # openpyxl passes on whatever a damaged part causes
            raise InputError(
                f"{source.name}: the workbook is damaged or cut short ({error!r:.200}). Save it again."
            ) from None


def _find_table(source: Source, book: Any, columns: Columns) -> _Table:
    keys = set(map(column_key, columns.wanted))
    found, filled = [], []
    for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
        rows = islice(_rows(sheet), LINES_SEARCHED if columns.may_have_title else 1)
        heads = [_Table(sheet.title, line, [cell.strip() for cell in cells]) for line, cells in rows]
        found += [head for head in heads if keys <= set(map(column_key, head.names))][:1]
        filled += heads[:1]
    if not filled:
        raise InputError(f"{source.name} is empty.")
    if not found and columns.names and keys <= set(map(column_key, columns.names)):
        found = [_Table(head.sheet, 0, list(columns.names)) for head in filled]
    if not found:
        first = filled[0]
        missing = [name for name in columns.wanted if column_key(name) not in map(column_key, first.names)]
        raise MissingColumnError(
            f"{source.name}, row {first.line}: there is no column {listing(missing)}, "
            f"only {listing(first.names)}.",
            first.names,
        )
    if len(found) > 1:
        raise InputError(
            f"{source.name}: the sheets {listing([table.sheet for table in found])} all have the columns. "
            "Save the one to read as a file of its own, or hide the others."
        )
    return found[0]


def _records(source: Source, table: _Table, columns: Columns) -> Iterator[Record]:
    with _opened(source) as book:
        padding = [""] * len(table.names)
        rows = (
            (
                f"{source.name}, row {line}",
                (cells if columns.verbatim else [*map(str.strip, cells)]) + padding,
            )
            for line, cells in _rows(book[table.sheet])
            if line > table.line
        )
        yield from named_rows(f"{source.name}, row {table.line}", table.names, columns.wanted, rows)
    if source.on_bytes and os.path.isfile(source.path):
        source.on_bytes(os.path.getsize(source.path))


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with its number, up to its last filled cell."""
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [unescape(value) if isinstance(value, str) else _spelt(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def _spelt(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value)
