"""Corpora with a document in each record: JSON, tables, Parquet, Arrow, workbooks and Python objects."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.prepare.documents import MAX_DOCUMENT_CHARACTERS, RawDocument, Reading
from ernie_pt.prepare.readers.detect import first_lines, table_shape
from ernie_pt.prepare.readers.options import ReadingOptions, text_keys
from ernie_pt.text.formats.json_records import read_json
from ernie_pt.text.formats.tables import missing_header, read_if_table
from ernie_pt.text.records import has_binary_records, read_records, records_from
from ernie_pt.text.source import Columns, Record, Records, Source, listing
from ernie_pt.text.values import as_list, as_text

_PAIR_KEYS = [("text_a", "text_b"), ("sentence1", "sentence2")]
_NAME_ONE = "Name one with --text_key."
Refuse = Callable[[InputError], None]
"""Raises the error of one record, or lets the record be skipped."""


def read_json_corpus(source: Source, options: ReadingOptions) -> Reading:
    """Read JSON lines or a JSON list."""
    keys = text_keys(options.text_key)
    return _reading(read_json(source, Columns(keys)), keys, source.refuse, may_be_null=False)


def read_objects(items: Iterable[Any], options: ReadingOptions, refuse: Refuse) -> Reading:
    """Read a Python iterable of strings or dicts."""
    keys = text_keys(options.text_key)
    return _reading(records_from(items, Columns(keys), "documents"), keys, refuse)


def read_table(source: Source, options: ReadingOptions) -> Reading:
    """Read CSV, TSV, Parquet, Arrow or a workbook."""
    keys = text_keys(options.text_key)
    columns = Columns(keys, optional=["spans"], verbatim=True)
    if has_binary_records(source):
        try:
            records = read_records(source, columns)
        except InputError as error:
            raise InputError(f"{error} {_NAME_ONE}") if "no column" in str(error) else error from None
    elif all(key.strip().isdecimal() and int(key) for key in keys):
        # Plain numbers would be looked for as a header, and found in a row's id or label.
        shape = table_shape(first_lines(source))
        names = [f"column {n + 1}" for n in range(len(shape.rows[0]) if shape else 1)]
        keys = [f"column {int(key)}" for key in keys]
        if not (records := read_if_table(source, replace(columns, wanted=keys, names=names))):
            raise InputError(f"{source.name} has {len(names)} columns, so --text_key cannot be {keys[-1]}.")
    else:
        choices = [keys, [",".join(keys)], *_PAIR_KEYS]
        records = next(
            filter(None, (read_if_table(source, replace(columns, wanted=c)) for c in choices)), None
        )
    if not records:
        remedy = (
            "Name the text's column with --text_key, by its number from 1 if there is no header. "
            "--format text or --format lines reads the file as prose."
        )
        raise missing_header(source, keys, remedy)
    return _reading(records, keys, source.refuse)


def _reading(records: Records, keys: list[str], refuse: Refuse, may_be_null: bool = True) -> Reading:
    first = list(itertools.islice(records, 1))
    chosen = _text_columns(first[0], keys) if first else keys
    if records.names and not chosen:  # no row has it, so skipping rows is no remedy
        missing = [key for key in keys if key not in first[0]]
        raise InputError(
            f"{first[0].place}: there is no column {listing(missing)}, only {listing(list(records.names))}. "
            f"{_NAME_ONE}"
        )

    def documents() -> Iterator[RawDocument | None]:
        for record in itertools.chain(first, records):
            try:
                yield _document(record, keys, may_be_null)
            except InputError as error:
                refuse(error)

    return Reading(records.layout, documents(), f"the text is {' and '.join(map(repr, chosen or keys))}")


def _text_columns(record: Record, keys: list[str]) -> list[str] | tuple[str, ...]:
    """Choose the record's columns: one whose name has the commas, those named, a pair's, or none."""
    if (whole := ",".join(keys)) in record:
        return [whole]
    if all(key in record for key in keys):
        return keys
    return next((pair for pair in _PAIR_KEYS if pair[0] in record and pair[1] in record), [])


def _document(record: Record, keys: list[str], may_be_null: bool) -> RawDocument | None:
    """Make a record's document, or None if its text is empty."""
    chosen, place = _text_columns(record, keys), record.place
    if not chosen:
        missing = [key for key in keys if key not in record]
        raise InputError(
            f"{place}: there is no key {listing(missing)}, only {listing(list(record.values))}. {_NAME_ONE}"
        )
    if chosen in _PAIR_KEYS:
        return _pair(record, list(chosen))
    values = [record[key] for key in chosen]
    if len(values) == 1 and not (isinstance(values[0], str | list) or (may_be_null and values[0] is None)):
        raise InputError(f"{place}: {chosen[0]!r} must be a string or a list of sentences.")
    texts = [_text(value, key, place) for key, value in zip(chosen, values, strict=True)]
    text = "\n".join(filter(str.strip, texts))
    if not text:
        return None
    if all(isinstance(value, list) for value in values):
        return RawDocument(text, split=False)
    if spans := _spans(record, len(text)):
        if len(values) > 1:
            raise InputError(
                f"{place}: the spans could be in any of the joined columns. Give one --text_key."
            )
        return RawDocument(text, spans=spans)
    return RawDocument(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def _text(value: Any, key: str, place: str) -> str:
    if not isinstance(value, list):
        return as_text(value, place)
    if not all(isinstance(sentence, str) for sentence in value):
        raise InputError(f"{place}: {key!r} must be a string or a list of sentences.")
    return as_text("\n".join(" ".join(sentence.split()) for sentence in value), place)


def _spans(record: Record, length: int) -> tuple[tuple[int, int], ...]:
    given = record.get("spans") or []
    if isinstance(given, str) and (listed := as_list(given, record.place)) is not None:
        given = listed
    spans = []
    for span in given if isinstance(given, list) else [given]:
        match [span.get("start"), span.get("end")] if isinstance(span, dict) else span:
            case [int(start), int(end), *_] if 0 <= start < end <= length:
                spans.append((start, end))
            case _:
                raise InputError(
                    f"{record.place}: the span {span!r:.60} is not [start, end] "
                    f"within the text's {length:,} characters."
                )
    return tuple(spans)


def _pair(record: Record, keys: list[str]) -> RawDocument:
    place = record.place
    if not all(isinstance(record[key], str) and record[key].strip() for key in keys):
        raise InputError(f"{place}: {keys[0]!r} and {keys[1]!r} must both be text.")
    if (label := record.get("label")) not in (0, 1, "0", "1"):
        raise InputError(f"{place}: the 'label' of a pair must be 0 or 1, not {label!r:.60}.")
    text = _text([record[key] for key in keys], keys[0], place)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"{place}: a pair may have at most {MAX_DOCUMENT_CHARACTERS:,} characters.")
    return RawDocument(text, split=False, pair_label=int(label))
