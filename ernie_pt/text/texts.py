"""Reads a text from each line or record of a file, for results that must line up with the input."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice, repeat

from ernie_pt.errors import InputError
from ernie_pt.text.formats.json_records import is_json, read_json
from ernie_pt.text.formats.tables import LINES_SEARCHED, missing_header
from ernie_pt.text.records import has_binary_records, read_records
from ernie_pt.text.source import Columns, MissingColumnError, Record, Records, Source, column_key, listing
from ernie_pt.text.values import as_text

logger = logging.getLogger(__name__)

_DEFAULT_KEY = "text"
_USUAL_KEYS = ("sentence", "text_a", "content", "review", "body")
"""Without a column called text, the text is in one of these, if there is just one."""
_PAIR_KEYS = (("text_a", "text_b"), ("sentence1", "sentence2"))
_REMEDY = "Name the column with --text_key, or give --format lines for a text a line."
_COLUMN_NAME = re.compile(r"(?a)([\w#][\w#.:\- ]{0,40})?")


def read_texts(file: str, kind: str, text_key: str, encoding: str | None) -> Iterator[str]:
    """Yield the text of each line or record, and log what was read. `kind` is auto, lines or jsonl."""
    source = Source(file, encoding, force_text=kind == "lines", once=True)
    found = None if kind == "lines" else _records(source, kind, text_key)
    if found is None:
        layout, texts = "a text a line", _lines(source)
    else:
        records, key = found
        layout, texts = f"{records.layout}, column {key!r}", (_text(record, key) for record in records)
    count = 0
    for count, text in enumerate(texts, 1):
        if count == 1:
            logger.info(f"{source.name}: {layout}. The first text is {text[:80]!r}.")
        yield text
    logger.info(f"{source.name}: read {count:,} texts.")


def _lines(source: Source) -> Iterator[str]:
    """Yield each line. A blank one is an empty text, unless only blank lines follow it."""
    previous = 0
    for number, line in source.filled_lines(main=True):
        yield from repeat("", number - previous - 1)
        yield line
        previous = number


def _records(source: Source, kind: str, key: str) -> tuple[Records, str] | None:
    """Open the file's records and choose their column; give None for plain lines."""
    is_binary = has_binary_records(source)
    if kind == "jsonl" or (not is_binary and is_json(source)):
        return read_json(source, Columns([key])), key
    if not is_binary and not _is_table(source, key):
        return None
    records, names = _open(source, key, may_have_title=False)
    if records is None and key == _DEFAULT_KEY:
        opened = {name: _open(source, name, may_have_title=False)[0] for name in (*_USUAL_KEYS, "text_b")}
        usual = [name for name, each in opened.items() if each is not None]
        if len(usual) == 1:
            records, key = opened[usual[0]], usual[0]
    if records is None:
        records = _open(source, key, may_have_title=True)[0]
    if records is not None:
        return records, key
    if not is_binary:
        raise missing_header(source, [key], _REMEDY)
    raise InputError(
        f"{source.name}: there is no column {key!r}, only {listing(list(names))}. Name one with --text_key."
    )


def _open(source: Source, key: str, may_have_title: bool) -> tuple[Records | None, Sequence[str]]:
    """Give the records if they have this column, and the names of their columns if those are known."""
    try:
        records = read_records(source, Columns([key], (), may_have_title, optional=(), verbatim=True))
    except MissingColumnError as error:
        return None, error.names
    names = records.names if records else ()
    return records if column_key(key) in map(column_key, names) else None, names


def _is_table(source: Source, key: str) -> bool:
    """Tell a table by its suffix, or by rows of one width below a line that could be a header."""
    if source.suffix in (".csv", ".tsv"):
        return True
    lines = [line[:100_000] for _, line in islice(source.filled_lines(), LINES_SEARCHED)]
    if len(lines) < 2:
        return False
    if lines[0].strip() == key != _DEFAULT_KEY:
        return True
    return any(_has_header(lines, delimiter, key) for delimiter in "\t,;|")


def _has_header(lines: list[str], delimiter: str, key: str) -> bool:
    names = next(csv.reader(lines[:1], delimiter=delimiter))
    if len(names) < 2 or (delimiter != "\t" and f"{delimiter} " in lines[0]):  # as prose has its commas
        return False
    if column_key(key) in map(column_key, names):
        return True
    if delimiter == "\t":
        return all(line.count("\t") == len(names) - 1 for line in lines)
    widths = (len(next(csv.reader([line], delimiter=delimiter))) for line in lines)
    return all(map(_COLUMN_NAME.fullmatch, names)) and all(width == len(names) for width in widths)


def _text(record: Record, key: str) -> str:
    """Give a record's text. A list of sentences, or a pair as corpora have them, is one text."""
    if key in record:
        value = record[key]
    elif pair := next((keys for keys in _PAIR_KEYS if all(name in record for name in keys)), None):
        value = [record[name] for name in pair]
    else:
        raise InputError(
            f"{record.place}: there is no key {key!r}, only {listing(list(record.values))}. "
            "Name one with --text_key."
        )
    if isinstance(value, list) and all(isinstance(sentence, str) for sentence in value):
        value = "\n".join(" ".join(sentence.split()) for sentence in value)
    return as_text(value, record.place)
