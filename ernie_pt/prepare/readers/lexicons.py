"""Reads lists of phrases and entities: one a line, a column of a table, or a jieba dictionary."""

import itertools
import logging
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.prepare.readers.detect import TABLE_SUFFIXES, Shape, first_lines, table_shape
from ernie_pt.text.characters import CHINESE
from ernie_pt.text.formats.json_records import is_json
from ernie_pt.text.formats.tables import read_rows
from ernie_pt.text.records import has_binary_records, read_records
from ernie_pt.text.source import Columns, Header, Record, Source, column_key, listing
from ernie_pt.text.values import as_text

log = logging.getLogger(__name__)

MAX_ENTRY_CHARACTERS = 200
MAX_LEXICON_BYTES, MAX_LEXICON_LINES = 128 << 20, 5_000_000
"""For each file, after decompression."""
_ENTRY_COLUMNS = (
    *("entity", "phrase", "term", "word", "entry", "keyword", "pattern", "name", "text", "title"),
    *("实体", "短语", "术语", "词语", "词条", "关键词", "词", "名称"),
)
_JIEBA_TAG = "(?:[a-z]|n[rstzw]|nrt|nrfg|[abdmnrtvz]g|[av][dn]|u[djlvz]|mq|eng|PER|LOC|ORG|TIME)"
_COUNT_AND_TAG = rf"(?: +\d+(?: +[a-zA-Z]+)?| +{_JIEBA_TAG})"
_JIEBA_ENTRY = re.compile(rf"(.+?){_COUNT_AND_TAG}")
_SURELY_JIEBA = re.compile(rf"(?=\S*[{CHINESE}])\S+{_COUNT_AND_TAG}|.+ \d+ +{_JIEBA_TAG}")
_COUNTED_CHINESE = re.compile(rf"(?=\S*[{CHINESE}])(\S+) +\d+(?: +[a-z]+)?")
_NUMBER = re.compile(r"[-+]?[\d.]*")
Entries = Iterator[tuple[str, str]]
"""Each with its place."""


def read_lexicon(path: Path, encoding: str | None) -> list[str]:
    """Read the bare entries, without counts, tags or other columns, and log what was read."""
    source = _checked_source(path, encoding)
    layout, found = _choose_layout(source)
    entries = []
    for count, (place, entry) in enumerate(found):
        if len(entry) > MAX_ENTRY_CHARACTERS:
            raise InputError(f"{place}: over {MAX_ENTRY_CHARACTERS} characters. Give one entry a line.")
        if count >= MAX_LEXICON_LINES:
            raise _too_long(source)
        if entry := " ".join(entry.split()):
            entries.append(entry)
    log.info(f"{source.name}: {len(entries):,} entries from {layout}, such as {listing(entries[:3])}.")
    return entries


def _checked_source(path: Path, encoding: str | None) -> Source:
    """Open a list that is within the limits. It need not be in its corpus's encoding, so UTF-8 goes first."""
    source = Source(path, max_bytes=MAX_LEXICON_BYTES)
    if has_binary_records(source):
        return source
    lines = 0
    with source.new_pass().binary() as file:
        while block := file.read(1 << 20):
            if (lines := lines + max(block.count(b"\n"), block.count(b"\r"))) > MAX_LEXICON_LINES:
                raise _too_long(source)
    if encoding:
        try:
            deque(source.new_pass().pieces(), 0)
        except InputError:
            source.encoding = encoding
    return source


def _too_long(source: Source) -> InputError:
    return InputError(
        f"{source.name} has over {MAX_LEXICON_LINES:,} lines, which is the limit for a lexicon. "
        "Give a shorter one."
    )


def _choose_layout(source: Source) -> tuple[str, Entries]:
    if has_binary_records(source) or is_json(source):
        return _from_records(source)
    head = [line for line in first_lines(source) if line.strip()]
    shape = _shape_below_title(source, head) or table_shape(head)
    if shape and _is_table(source, head, shape):
        return _from_table(source, shape)
    if source.suffix == ".csv" and head and not any("\t" in line for line in head):
        # One column, or rows of uneven width.
        return _from_table(source, Shape(",", [[line.strip(' "').partition(",")[0]] for line in head]))
    spaced = [line.strip() for line in head if " " in line.strip()]
    sure = sum(bool(_SURELY_JIEBA.fullmatch(line[:MAX_ENTRY_CHARACTERS])) for line in spaced)
    # Elsewhere, the end of "Windows 10" or "vitamin c" is part of the entry.
    is_jieba = sure > max(1, len(spaced) / 2)
    return "a jieba dictionary" if is_jieba else "a list", _from_lines(source, is_jieba)


def _shape_below_title(source: Source, head: list[str]) -> Shape | None:
    """Find a header that has only titles above it, which do not fill a row."""
    for start in range(1, min(len(head), 10) if source.suffix in TABLE_SUFFIXES else 0):
        if (shape := table_shape(head[start:])) and _header_column(shape) is not None:
            filled = [sum(map(bool, line.strip().split(shape.delimiter))) for line in head[:start]]
            return shape if max(filled) < len(shape.rows[0]) else None
    return None


def _is_table(source: Source, head: list[str], shape: Shape) -> bool:
    """Tell a table from a list of entries such as "Paris, Texas"."""
    if source.suffix == ".csv" or shape.delimiter == "\t" or _header_column(shape) is not None:
        return True
    return len(head) > 1 and not any(re.search(r"[,;|] |\d,\d{3}", line) for line in head[:20])


def _named_column(names: list[str]) -> int | None:
    keys = [column_key(name) for name in names]
    return next((keys.index(name) for name in _ENTRY_COLUMNS if name in keys), None)


def _header_column(shape: Shape) -> int | None:
    """Find the entries' column by the first row, unless that cell recurs below, as a type would."""
    first, *rest = shape.rows
    column = _named_column(first)
    return (
        None
        if column is None or any(row[column] == first[column] and row != first for row in rest)
        else column
    )


def _from_table(source: Source, shape: Shape) -> tuple[str, Entries]:
    """Take the column whose header names entries, or else the first that is not numbers."""
    first = [cell.strip() for cell in shape.rows[0]]
    column, has_header = _header_column(shape), True
    if column is None:
        columns = enumerate(zip(*(shape.rows[1:] or shape.rows), strict=True))
        column = next((n for n, cells in columns if not all(_NUMBER.fullmatch(c.strip()) for c in cells)), 0)
        has_header = False
    rows = read_rows(source, Header(first, shape.delimiter, 0))
    if has_header:
        below = itertools.dropwhile(lambda row: row[1][: len(first)] != first, rows)
        rows = (row for row in below if row[1][: len(first)] != first)  # joined files repeat it
    entries = ((source.place(number), cells[column]) for number, cells in rows if len(cells) > column)
    return f"column {first[column]!r}" if has_header else f"column {column + 1}", entries


def _from_records(source: Source) -> tuple[str, Entries]:
    records = read_records(source, Columns([] if has_binary_records(source) else ["text"]))
    assert records  # the file is of one of their formats
    first: list[Record] = list(itertools.islice(records, 1))
    names = list(first[0].values) if first else ["text"]
    if (column := _named_column(names)) is None:
        raise InputError(
            f"{source.name} has the columns {listing(names)}. Call the one with the entries 'phrase', "
            "or save them as plain text, one a line."
        )
    rows = itertools.chain(first, records)
    entries = ((row.place, as_text(row[names[column]], row.place)) for row in rows)
    return f"{names[column]!r} in {records.layout}", entries


def _from_lines(source: Source, is_jieba: bool) -> Entries:
    pattern = _JIEBA_ENTRY if is_jieba else _COUNTED_CHINESE
    for number, line in source.filled_lines(main=True):
        entry = line.strip().partition("\t")[0].strip()
        if len(entry) <= MAX_ENTRY_CHARACTERS and (columns := pattern.fullmatch(entry)):
            entry = columns[1]
        yield source.place(number), entry
