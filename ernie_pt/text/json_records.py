"""JSON lines, a JSON list of objects, and SQuAD's nested JSON."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.lines import MAX_LINE_CHARACTERS
from ernie_pt.text.source import Columns, Record, Source, column_key

MAX_DOCUMENT_BYTES = 1 << 30


def read_if_json(source: Source, columns: Columns) -> Iterator[Record] | None:
    """Read the file as JSON if it looks like JSON. Objects name their own columns."""
    return _records(source) if is_json(source) else None


def is_json(source: Source) -> bool:
    """Tell JSON by the file's suffix, or else by its first line."""
    if source.suffix in (".json", ".jsonl", ".ndjson"):
        return True
    return next((line for _, line in source.filled_lines()), "").lstrip().startswith('{"')


def read_json_records(source: Source) -> list[Record]:
    """Read every record of a file that must be JSON."""
    return list(_records(source))


def _records(source: Source) -> Iterator[Record]:
    document = _whole_document(source)
    if isinstance(document, dict) and isinstance(document.get("data"), list):
        yield from _questions(source, document["data"])
    elif isinstance(document, list):
        for number, item in enumerate(document, 1):
            yield _record(f"{source.name}, item {number}", item)
    elif document is not None:
        yield _record(source.place(1), document)
    else:
        for number, line in source.filled_lines():
            yield _record(source.place(number), _parse(source, line, number))


def _whole_document(source: Source) -> Any:
    """Parse the file as one JSON value; return None for JSON lines."""
    path = Path(source.path)
    if (
        path.suffix == ".json"
        and path.is_file()
        and MAX_LINE_CHARACTERS < path.stat().st_size < MAX_DOCUMENT_BYTES
    ):
        with suppress(ValueError, RecursionError):  # SQuAD is one line, and longer than a line may be
            return json.loads(path.read_bytes())
    are_objects = [line.lstrip().startswith("{") for _, line in islice(source.filled_lines(), 2)]
    if are_objects in ([], [True, True]):
        return None
    return _parse(source, "\n".join(line for _, line in source.numbered_lines()), 1)


def _parse(source: Source, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        place = source.place(first_line + error.lineno - 1)
        raise InputError(f"{place}: not valid JSON ({error.msg}, at column {error.colno}).") from None
    except (ValueError, RecursionError):
        raise InputError(f"{source.place(first_line)}: the JSON is nested or sized beyond reason.") from None


def _record(place: str, item: Any) -> Record:
    if not isinstance(item, dict):
        raise InputError(f'{place}: expected a JSON object, such as {{"text": ..., "label": ...}}.')
    return Record(place, {column_key(key): value for key, value in item.items()})


def _questions(source: Source, articles: list[Any]) -> Iterator[Record]:
    """Flatten SQuAD's articles into one record for each question."""
    for number, item in enumerate(articles, 1):
        article = _record(f"{source.name}, item {number}", item)
        if "paragraphs" not in article:
            yield article
            continue
        for paragraph in _children(article, "paragraphs"):
            for question in _children(paragraph, "qas"):
                values = question.values | {"context": paragraph["context"]}
                yield Record(f"{source.name}, question {values.get('id')!r:.60}", values)


def _children(parent: Record, name: str) -> list[Record]:
    if not isinstance(parent[name], list):
        raise InputError(f"{parent.place}: {name} must be a list.")
    return [_record(parent.place, item) for item in parent[name]]
