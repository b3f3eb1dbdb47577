"""TSV and CSV files, as spreadsheets, editors and scripts save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.lines import MAX_LINE_CHARACTERS
from ernie_pt.text.source import Columns, Header, Record, Records, Source, column_key, listing

LINES_SEARCHED = 20
_MAX_ROW_LINES = 1_000_000
_LAYOUTS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|": "a table with bars"}
_DELIMITERS = "".join(_LAYOUTS)
_QUOTED_CELL = re.compile(r'(?<![^\t])"([^"]*(?:""[^"]*)*)"(?![^\t])')
_OPEN_QUOTE = (
    "a cell starts with a quote that does not close at the cell's end. "
    'Put the whole cell in quotes and double each quote inside it, as in """Yes"", I said".'
)


def read_if_table(source: Source, columns: Columns) -> Records | None:
    """Read the file as a table if a header for the wanted columns is found or given."""
    header = _find_header(source, columns)
    if not header or not columns.accepts(source, header):
        return None
    rows = _whole_rows(source, header, columns.verbatim)
    records = named_rows(source.place(header.line), header.names, columns.wanted, rows)
    return Records(_LAYOUTS[header.delimiter], records, header.names)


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


def named_rows(
    header_place: str, names: Sequence[str], wanted: Sequence[str], rows: Iterable[tuple[str, list[Any]]]
) -> Iterator[Record]:
    """Make a record of each row, given as its place and its cells."""
    keys = [column_key(name) for name in names]
    for name in wanted:
        if keys.count(column_key(name)) > 1 and names.count(name) != 1:
            raise InputError(f"{header_place}: two columns are called {name!r}. Rename one.")
    distinct, sizes = len(set(keys)) == len(keys), [2 * len(name) + 20 for name in names]
    for place, cells in rows:
        # Joined files repeat their header.
        same = (len(c) <= size and column_key(c) == k for c, k, size in zip(cells, keys, sizes, strict=False))
        if len(keys) > 1 and all(same):
            continue
        if distinct:
            yield Record(place, dict(zip(keys, cells, strict=False)))
        else:
            yield Record.of(place, list(zip(names, cells, strict=False)))


def _whole_rows(source: Source, header: Header, verbatim: bool) -> Iterator[tuple[str, list[str]]]:
    width = len(header.names)
    for number, cells in read_rows(source, header, verbatim):
        if len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
            yield source.place(number), cells
            continue
        remedy = "quote a text that has one" if header.delimiter != "\t" else "remove it"
        source.refuse(
            InputError(
                f"{source.place(number)}: expected {width} columns, but found {len(cells)}. "
                f"Fill in what is missing, or look for a stray {header.delimiter!r} or line break "
                f"and {remedy}."
            )
        )


def read_rows(source: Source, header: Header, verbatim: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield each row below the header that is not empty: the number of its first line, and its cells.

    If `verbatim`, cells keep their outer spaces, and the `""` of a one-column table is a row.
    """
    rows: Iterator[tuple[int, list[str]]]
    if header.delimiter == "\t" and not _is_quoted(source, header):
        lines = source.numbered_lines(header.line, main=True)
        rows = ((number, line.split("\t")) for number, line in lines if line)
    else:
        rows = _quoted_rows(source, header, verbatim)
    keeps_empty = verbatim and len(header.names) == 1
    for number, cells in rows:
        if any(map(str.strip, cells)) or (keeps_empty and cells == [""]):
            yield number, cells if verbatim else [cell.strip() for cell in cells]


def _quoted_rows(source: Source, header: Header, verbatim: bool) -> Iterator[tuple[int, list[str]]]:
    """Parse quotes as CSV has them or, from the first row that needs it, as R and Spark escape them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    skips_spaces = not verbatim or _is_padded(source, header)
    closed = re.compile(rf'[^"{re.escape(header.delimiter)}]"("")* +$')
    row: list[tuple[int, str]] = []

    def ended(lines: Iterable[tuple[int, str]], backslashes: bool) -> Iterator[str]:
        for number, line in lines:
            row.append((number, line))
            if len(row) > _MAX_ROW_LINES:
                raise csv.Error
            # A strict reader would take a space after a closing quote for damage.
            if line.endswith(" ") and (not verbatim or closed.search(line)):
                line = line.rstrip(" ")
            yield (line.replace('\\"', '""') if backslashes else line) + "\n"

    unread, again, backslashes = source.numbered_lines(header.line, main=True), iter(row[:]), False
    while True:
        texts = ended(chain(again, unread), backslashes)
        try:
            for cells in csv.reader(
                texts, delimiter=header.delimiter, strict=True, skipinitialspace=skips_spaces
            ):
                yield row[0][0], cells
                row.clear()
            return
        except csv.Error:
            if not backslashes and any('\\"' in line for _, line in row):
                backslashes = True
            else:
                source.refuse(InputError(f"{source.place(row.pop(0)[0])}: {_OPEN_QUOTE}"))
            again = iter([*row, *again])
            row.clear()


def _is_padded(source: Source, header: Header) -> bool:
    """Tell whether the table puts a space after each delimiter, as its header shows."""
    _, line = next(source.numbered_lines(max(header.line - 1, 0)), (0, ""))
    return header.line > 0 and line.count(f"{header.delimiter} ") >= max(len(header.names) - 1, 1)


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
        cells, rest, ends_in_cell = _quoted_cells(line, in_cell)
        if ('"' in rest or ends_in_cell) and '\\"' in line:
            escaped = _quoted_cells(line.replace('\\"', '""'), in_cell)
            if '"' in rest or ('"' not in escaped[1] and not escaped[2] and quoted_header):
                cells, rest, ends_in_cell = escaped
        if '"' in rest:
            return False
        in_cell = ends_in_cell
        has_quotes = True
        spans_lines |= in_cell
        has_escapes |= any('""' in cell or "\t" in cell for cell in cells)
        quoted_for_commas &= "," not in rest and all("," in cell for cell in cells)
    if in_cell or not has_quotes:
        return False
    if quoted_header:
        return True
    # With no short line, one row merely starts with a quote and a later one ends with one.
    if spans_lines:
        return has_short_line or len(header.names) == 1
    return has_escapes or quoted_for_commas


def _quoted_cells(line: str, in_cell: bool) -> tuple[list[str], str, bool]:
    """Split a TSV line into its quoted cells and the rest, and say whether its last cell goes on."""
    # A cell that spans lines is closed at the end of each and opened again on the next.
    line = '"' * in_cell + line
    goes_on = line.count('"') % 2 == 1
    line += '"' * goes_on
    return _QUOTED_CELL.findall(line), _QUOTED_CELL.sub("", line), goes_on


def _first_lines(source: Source) -> Iterator[tuple[int, str]]:
    filled = ((number, line) for number, line in source.numbered_lines() if line.strip(f" {_DELIMITERS}"))
    return islice(filled, LINES_SEARCHED)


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
