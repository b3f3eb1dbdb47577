"""Tells the layout of a corpus file from its first bytes and lines."""

import csv
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from ernie_pt.prepare.readers.wiki import OPENING_TAG
from ernie_pt.prepare.segment.sentences import sentence_starts, wrapped_lines
from ernie_pt.text.formats.json_records import is_json
from ernie_pt.text.records import has_binary_records
from ernie_pt.text.source import Source, column_key

TABLE_SUFFIXES = (".csv", ".tsv")
_LINES, _CHARACTERS = 200, 200_000
_LIST = re.compile(r'\[ ?"([^"\\]|\\.)*", ?"')
_COLUMN_NAME = re.compile(r"([A-Za-z_][A-Za-z0-9_.-]{0,30})?")


class Shape(NamedTuple):
    """How the first lines of a table divide."""

    delimiter: str
    rows: list[list[str]]


def detect_format(source: Source, keys: Collection[str]) -> str | None:
    """Name the file's format, or return None if it is empty. `keys` are the wanted columns."""
    if has_binary_records(source):
        return "table"
    if is_json(source):  # before any line is read, as one line may be the whole file
        return "jsonl"
    head = first_lines(source)
    lines = [line.strip()[:5000] for line in head if line.strip()]
    if not lines:
        return None
    if OPENING_TAG.fullmatch(lines[0]):
        return "wiki"
    if 2 * sum(line.startswith(('{"', '{ "')) for line in lines) > len(lines) or _LIST.match(lines[0]):
        return "jsonl"
    if source.suffix in TABLE_SUFFIXES or _is_table(head, keys):
        return "table"
    several = sum(len(sentence_starts(line)) > 1 for line in lines)
    wrapped = sum(wrapped_lines([line.strip() for line in head]))
    return "text" if several > 0.15 * len(lines) or wrapped > 0.5 * len(lines) else "lines"


def first_lines(source: Source) -> list[str]:
    """Read the start of a file, with one blank line for each run of them."""
    head: list[str] = []
    size = 0
    for _, line in source.numbered_lines():
        if line.strip() or (head and head[-1].strip()):
            head.append(line)
            size += len(line)
        if len(head) >= _LINES or size >= _CHARACTERS:
            break
    return head


def table_shape(head: list[str]) -> Shape | None:
    """Find a delimiter that gives nine rows in ten the same two or more columns."""
    for delimiter in "\t,;|":
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE) if delimiter == "\t" else (csv.QUOTE_MINIMAL,):
            rows: list[list[str]] = []
            with suppress(csv.Error):  # the head may end inside a cell
                ended = (f"{line[:100_000].strip(' ')}\n" for line in head)
                rows += csv.reader(ended, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
            rows = [row for row in rows if any(map(str.strip, row))]
            widths = [len(row) for row in rows]
            even = [row for row in rows if len(row) == max(set(widths), key=widths.count)]
            filled = sum(any(map(str.strip, column)) for column in zip(*even, strict=True))
            if filled > 1 and len(even) >= 0.9 * len(rows):
                return Shape(delimiter, even)
    return None


def _is_table(head: list[str], keys: Collection[str]) -> bool:
    """Tell a table from prose, whose lines may also have a comma each."""
    wanted = set(map(column_key, keys))
    for delimiter in "\t,;|":
        names = [name.strip('"') for name in head[0][:5000].rstrip(" ").split(delimiter)]
        if len(names) > 1 and f"{delimiter} " not in head[0] and wanted <= set(map(column_key, names)):
            return True
    if not (shape := table_shape(head)) or len(shape.rows) < 3:
        return False
    first, *rest = shape.rows
    if shape.delimiter == "\t" or wanted <= set(map(column_key, first)):
        return True
    has_header = f"{shape.delimiter} " not in head[0] and all(map(_COLUMN_NAME.fullmatch, first))
    return has_header or any(all(map(str.isdigit, column)) for column in zip(*rest, strict=True))
