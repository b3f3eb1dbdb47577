"""JSON lines, a JSON list of objects or texts, and SQuAD's nested JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.formats.json_stream import (
    DECODER,
    JsonStream,
    RepeatingObject,
    beyond_reason,
    not_json,
    object_of,
)
from ernie_pt.text.lines import MAX_LINE_CHARACTERS
from ernie_pt.text.source import Columns, Record, Records, Source

JSON_LINES = "JSON lines"
MAX_DOCUMENT_BYTES = 1 << 30
"""For a caller that may keep the records. One that reads them once has no limit."""
_HEAD_CHARACTERS = 1 << 16
_JSON_START = re.compile(r'\s*((\[\s*)?\{\s*"|\[ *\n\s*")')


def read_if_json(source: Source, columns: Columns) -> Records | None:
    """Read the file as JSON if it looks like JSON. Objects name their own columns."""
    return read_json(source, columns) if is_json(source) else None


def is_json(source: Source) -> bool:
    """Tell JSON by the file's last suffix, or else by its first characters."""
    if source.suffix in (".json", ".jsonl", ".ndjson"):
        return True
    with source.new_pass().text() as text:
        return bool(_JSON_START.match(text.read(_HEAD_CHARACTERS)))


def read_json(source: Source, columns: Columns) -> Records:
    """Read a file that must be JSON. A list's item that is a text fills the first wanted column."""
    start, is_lines = _opening(source)
    if is_lines:
        return Records(JSON_LINES, _lines(source))
    if not source.once and source.holds_over(MAX_DOCUMENT_BYTES):
        raise InputError(
            f"{source.name} holds over {MAX_DOCUMENT_BYTES:,} bytes of JSON, counted after decompression. "
            "Split it, or save it as JSON lines."
        )
    return Records("a JSON list" if start == "[" else "JSON", _document(source, columns))


def read_json_records(source: Source) -> list[Record]:
    """Read every record of a file that must be JSON."""
    return list(read_json(source, Columns([])))


def _opening(source: Source) -> tuple[str, bool]:
    """Give the first character, and whether the file has an object on each line."""
    with source.new_pass().text() as text:
        head = text.read(_HEAD_CHARACTERS).lstrip()
        if head.startswith("{") and "\n" not in head.rstrip():
            head += text.readline(MAX_LINE_CHARACTERS) + text.read(_HEAD_CHARACTERS)
    if not head.startswith("{"):
        return head[:1], head[:1] not in ("[", "")
    first, _, rest = head.partition("\n")
    end, following = first.rstrip()[-1], rest.lstrip().lstrip("\ufeff")[:1]
    # Either of the first two lines may be a bad one, which the caller may want to skip.
    return "{", following not in ("", ",", "}") if end == "}" else following == "{" and end != "["


def _lines(source: Source) -> Iterator[Record]:
    for number, line in source.filled_lines(main=True):
        place = source.place(number)
        try:
            yield _record(place, DECODER.decode(line))
        except json.JSONDecodeError as error:
            source.refuse(not_json(place, error.msg, error.colno))
        except InputError as error:
            source.refuse(error)
        except (ValueError, RecursionError):
            source.refuse(beyond_reason(place))


def _document(source: Source, columns: Columns) -> Iterator[Record]:
    """Read the values at the top, of which joined files and jq's output have several."""
    stream = JsonStream(source)
    while start := stream.peek():
        if start == "[":
            yield from _items(source, stream.items(), columns)
            continue
        place, pairs, has_data = stream.place(), [], False
        if start != "{":
            _record(place, stream.value())
        for key in stream.keys():  # noqa: SIM118
            if key == "data" and stream.peek() == "[":
                has_data = True
                for article in _items(source, stream.items(), columns):
                    yield from _questions(source, article) if "paragraphs" in article else [article]
            else:
                pairs.append((key, stream.value()))
        if not has_data:
            yield _record(place, object_of(pairs))


def _items(source: Source, items: Iterable[Any], columns: Columns) -> Iterator[Record]:
    for number, item in enumerate(items, 1):
        is_text = isinstance(item, str) and columns.wanted
        try:
            yield _record(f"{source.name}, item {number}", {columns.wanted[0]: item} if is_text else item)
        except InputError as error:
            source.refuse(error)


def _record(place: str, item: Any) -> Record:
    if not isinstance(item, dict):
        raise InputError(f'{place}: expected a JSON object, such as {{"text": ..., "label": ...}}.')
    return Record.of(place, item.pairs if type(item) is RepeatingObject else item.items())


def _questions(source: Source, article: Record) -> Iterator[Record]:
    """Flatten one of SQuAD's articles into a record for each question."""
    for paragraph in _children(article, "paragraphs"):
        for question in _children(paragraph, "qas"):
            values = question.values | {"context": paragraph["context"]}
            yield Record(f"{source.name}, question {values.get('id')!r:.60}", values)


def _children(parent: Record, name: str) -> list[Record]:
    if not isinstance(parent[name], list):
        raise InputError(f"{parent.place}: {name} must be a list.")
    return [_record(parent.place, item) for item in parent[name]]
