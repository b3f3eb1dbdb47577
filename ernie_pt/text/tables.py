"""TSV and CSV files, as spreadsheets, editors and scripts save them."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ernie_pt.errors import InputError
from ernie_pt.text.lines import MAX_LINE_CHARACTERS
from ernie_pt.text.source import Columns, Header, Record, Source, column_key, listing

_DELIMITERS = "\t,;|"
_LINES_SEARCHED = 20
_QUOTED_CELL = re.compile(r'(?<![^\t])"([^"]*(?:""[^"]*)*)"(?![^\t])')


def read_if_table(source: Source, columns: Columns) -> Iterator[Record] | None:
    """Read the file as a table if a header for the wanted columns is found or given."""
    header = _find_header(source, columns)
    return _records(source, header, columns.wanted) if header and columns.accepts(source, header) else None


def _find_header(source: Source, columns: Columns) -> Header | None:
    """Find the first line that names every wanted column. Failing that, take the given names for one."""
    keys, names = set(map(column_key, columns.wanted)), list(columns.names)
    for number, line in islice(_first_lines(source), None if columns.may_have_title else 1):
        found = [each for each in _readings(source, line, number) if keys <= set(map(column_key, each.names))]
        if found:
            return max(found, key=lambda header: len(header.names))
    if not names or not keys <= set(map(column_key, names)):
        return None
    readings = [each for number, line in _first_lines(source) for each in _readings(source, line, number)]
    fitting = [each.delimiter for each in readings if len(each.names) == len(names)]
    return Header(names, max(_delimiters(source), key=fitting.count), 0)


def missing_header(source: Source, wanted: Sequence[str], remedy: str) -> InputError:
    """Explain which wanted columns the likeliest header lacks, and end with `remedy`."""
    keys = set(map(column_key, wanted))
    readings = [each for number, line in _first_lines(source) for each in _readings(source, line, number)]
    if not readings:
        return InputError(f"{source.name} is empty.")
    best = max(readings, key=lambda h: (len(keys & set(map(column_key, h.names))), -h.line, len(h.names)))
    missing = [name for name in wanted if column_key(name) not in map(column_key, best.names)]
    return InputError(
        f"{source.place(best.line)}: there is no column {listing(missing)}, only {listing(best.names)}. "
        f"{remedy}"
    )


def _records(source: Source, header: Header, wanted: Sequence[str]) -> Iterator[Record]:
    keys = [column_key(name) for name in header.names]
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
            yield Record(source.place(number), dict(zip(keys, cells, strict=False)))


def read_rows(source: Source, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row below the header that is not empty: the number of its first line, and its cells."""
    rows: Iterator[tuple[int, list[str]]]
    if header.delimiter == "\t" and not _is_quoted(source, header):
        rows = ((number, line.split("\t")) for number, line in source.numbered_lines(header.line))
    else:
        rows = _quoted_rows(source, header)
    for number, cells in rows:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield number, cells


def _quoted_rows(source: Source, header: Header) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    # A strict reader would take a space after a closing quote for damage.
    ended = (line.rstrip(" ") + "\n" for _, line in source.numbered_lines(header.line))
    reader = csv.reader(ended, delimiter=header.delimiter, strict=True, skipinitialspace=True)
    number = first = header.line + 1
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
    """Tell whether a TSV file quotes its cells as CSV does, or has quotes only as text, as most have.

    Spreadsheets and pandas quote tidily, so one stray quote settles it.
    """
    has_quotes = quoted_header = in_cell = spans_lines = has_short_line = has_escapes = False
    quoted_for_commas = True  # Excel quotes every cell with a comma
    for number, line in source.numbered_lines(max(header.line - 1, 0)):
        has_short_line |= line.count("\t") + 1 < len(header.names) and bool(line.strip())
        if '"' not in line:
            quoted_for_commas &= "," not in line
            continue
        quoted_header |= number == header.line and line.startswith('"')
        # A cell that spans lines is closed at the end of each and opened again on the next.
        line = '"' * in_cell + line
        in_cell = line.count('"') % 2 == 1
        line += '"' * in_cell
        cells, rest = _QUOTED_CELL.findall(line), _QUOTED_CELL.sub("", line)
        if '"' in rest:
            return False
        has_quotes = True
        spans_lines |= in_cell
        has_escapes |= any('""' in cell or "\t" in cell for cell in cells)
        quoted_for_commas &= "," not in rest and all("," in cell for cell in cells)
    if in_cell or not has_quotes:
        return False
    if quoted_header:
        return True
    # With no short line, one row merely starts with a quote and a later one ends with one.
    return has_short_line if spans_lines else has_escapes or quoted_for_commas


def _first_lines(source: Source) -> Iterator[tuple[int, str]]:
    filled = ((number, line) for number, line in source.numbered_lines() if line.strip(f" {_DELIMITERS}"))
    return islice(filled, _LINES_SEARCHED)


def _delimiters(source: Source) -> str:
    """List the delimiters, the likeliest first; the order decides for a table of one column."""
    return ",;\t|" if source.suffix == ".csv" else _DELIMITERS


def _readings(source: Source, line: str, number: int) -> Iterator[Header]:
    """Read the line as a header with each delimiter in turn."""
    for delimiter in _delimiters(source):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        names = [cell.strip() for cell in cells]
        while names and not names[-1]:
            names.pop()
        yield Header(names, delimiter, number)
