"""TSV and CSV files, as spreadsheets, editors and scripts save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ernie_pt.errors import InputError
from ernie_pt.text.lines import MAX_LINE_CHARACTERS
from ernie_pt.text.source import Record, Source, column_key, listing

_DELIMITERS = "\t,;|"
_LINES_SEARCHED = 20
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"([^"]*(?:""[^"]*)*)"(?![^\t\n])')


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    line: int
    """0 if the names are not from the file."""


def find_header(
    source: Source, wanted: Sequence[str], columns: Sequence[str], may_have_title: bool
) -> Header | None:
    """The first line that names every wanted column. Failing that, `columns` stand for a header."""
    keys = set(map(column_key, wanted))
    for number, line in islice(_first_lines(source), None if may_have_title else 1):
        found = [each for each in _readings(source, line, number) if keys <= set(map(column_key, each.names))]
        if found:
            return max(found, key=lambda header: len(header.names))
    if not columns or not keys <= set(map(column_key, columns)):
        return None
    readings = [each for number, line in _first_lines(source) for each in _readings(source, line, number)]
    fitting = [each.delimiter for each in readings if len(each.names) == len(columns)]
    return Header(list(columns), max(_delimiters(source), key=fitting.count), 0)


def missing_header(source: Source, wanted: Sequence[str]) -> InputError:
    keys = set(map(column_key, wanted))
    readings = [each for number, line in _first_lines(source) for each in _readings(source, line, number)]
    if not readings:
        return InputError(f"{source.name} is empty.")
    best = max(readings, key=lambda h: (len(keys & set(map(column_key, h.names))), -h.line, len(h.names)))
    missing = [name for name in wanted if column_key(name) not in map(column_key, best.names)]
    return InputError(
        f"{source.place(best.line)}: there is no column {listing(missing)}, only {listing(best.names)}. "
        "Name the columns with the task's `text` and `label`, or with predict's --text. "
        "For a file without a header, list them all in the task's `columns`."
    )


def read_table(source: Source, header: Header, wanted: Sequence[str]) -> list[Record]:
    keys, records = [column_key(name) for name in header.names], []
    for name in wanted:
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{source.place(header.line)}: two columns are called {name!r}. Rename one.")
    for number, cells in read_rows(source, header):
        if len(cells) < len(keys) or any(cells[len(keys) :]):
            remedy = "quote a text that has one" if header.delimiter != "\t" else "remove it"
            raise InputError(
                f"{source.place(number)}: expected {len(keys)} columns, but found {len(cells)}. "
                f"Fill in what is missing, or look for a stray {header.delimiter!r} or line break "
                f"and {remedy}."
            )
        # Joined files repeat their header.
        if len(keys) == 1 or any(column_key(cell) != key for cell, key in zip(cells, keys, strict=False)):
            records.append(Record(source.place(number), dict(zip(keys, cells, strict=False))))
    return records


def read_rows(source: Source, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The number of the first line, and the cells, of each row below the header that is not empty."""
    lines, first = source.lines[header.line :], header.line + 1
    literal = header.delimiter == "\t" and not _is_quoted(source, header)
    rows = (
        enumerate((line.split("\t") for line in lines), first)
        if literal
        else _quoted_rows(source, lines, first, header.delimiter)
    )
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield number, cells


def _quoted_rows(
    source: Source, lines: list[str], first: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    # A strict reader would take a space after a closing quote for damage.
    ended = (line.rstrip(" ") + "\n" for line in lines)
    reader, number = csv.reader(ended, delimiter=delimiter, strict=True, skipinitialspace=True), first
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error:
        raise InputError(
            f"{source.place(number)}: a cell starts with a quote that does not close at the cell's end. "
            'Put the whole cell in quotes and double each quote inside it, as in """Yes"", I said".'
        ) from None


def _is_quoted(source: Source, header: Header) -> bool:
    """In most TSV files a quote is text. Spreadsheets and pandas quote cells as in CSV, and do so tidily."""
    lines = source.lines[max(header.line - 1, 0) :]
    text = "\n".join(lines)
    quoted, rest = _QUOTED_CELL.findall(text), _QUOTED_CELL.sub("", text)
    if not quoted or '"' in rest:
        return False
    if header.line and lines[0].startswith('"'):
        return True
    if any("\n" in cell for cell in quoted):  # or else one row starts with a quote and a later one ends so
        return any(line.count("\t") + 1 < len(header.names) for line in lines if line.strip())
    if any('""' in cell or "\t" in cell for cell in quoted):
        return True
    return "," not in rest and all("," in cell for cell in quoted)  # Excel quotes every cell with a comma


def _first_lines(source: Source) -> Iterator[tuple[int, str]]:
    filled = ((number, line) for number, line in enumerate(source.lines, 1) if line.strip(f" {_DELIMITERS}"))
    return islice(filled, _LINES_SEARCHED)


def _delimiters(source: Source) -> str:
    """The likeliest first, which decides for a table of one column."""
    return ",;\t|" if source.suffix == ".csv" else _DELIMITERS


def _readings(source: Source, line: str, number: int) -> Iterator[Header]:
    for delimiter in _delimiters(source):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        names = [cell.strip() for cell in cells]
        while names and not names[-1]:
            names.pop()
        yield Header(names, delimiter, number)
