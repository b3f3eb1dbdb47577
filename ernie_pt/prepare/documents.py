"""A document as it is read, and its form as a JSON line."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.prepare.segment.sentences import gentle_cut

MAX_DOCUMENT_CHARACTERS = 250_000
_PAIR_KEYS = [("text_a", "text_b"), ("sentence1", "sentence2")]


@dataclass(frozen=True)
class RawDocument:
    """A document's text, before it is cut into sentences and tokens."""

    text: str
    split: bool = True
    """Whether sentences are still to be found. If not, each line is one."""
    spans: tuple[tuple[int, int], ...] = ()
    """Stretches of the text that are each one masking unit."""
    pair_label: int | None = None
    """If given, the text has exactly two lines."""

    @cached_property
    def key(self) -> int:
        """Hash the text, and nothing else, to 64 bits."""
        return int.from_bytes(hashlib.sha256(self.text.strip().encode()).digest()[:8], "big")

    def parts(self) -> Iterator["RawDocument"]:
        """Yield the document itself, or shorter ones if it is over the limit."""
        if len(self.text) <= MAX_DOCUMENT_CHARACTERS:
            yield self
            return
        start = 0
        while start < len(self.text):
            end = len(self.text)
            if end - start > MAX_DOCUMENT_CHARACTERS:
                end = gentle_cut(self.text, start, MAX_DOCUMENT_CHARACTERS)
            spans = tuple((a - start, min(b, end) - start) for a, b in self.spans if start <= a < end)
            yield RawDocument(self.text[start:end], self.split, spans)
            start = end


def parse_json_line(line: str, text_key: str) -> RawDocument | None:
    """Parse a line into a document, or None if its text is empty. The caller adds the place to errors."""
    try:
        record = json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
        )
        raise InputError(f"not valid JSON ({cause}). Each line must be one whole object.") from None
    if not isinstance(record, dict):
        raise InputError(f'expected one object a line, such as {{"{text_key}": "..."}}.')
    document = _document(record, text_key) if text_key in record else _pair(record, text_key)
    if not document.text.isascii():
        try:
            document.text.encode()
        except UnicodeEncodeError:
            raise InputError("the text has half of a surrogate pair, so it is not valid Unicode.") from None
    return document if document.text.strip() else None


def _document(record: dict[str, Any], text_key: str) -> RawDocument:
    text = record[text_key]
    if isinstance(text, list) and all(isinstance(sentence, str) for sentence in text):
        return RawDocument("\n".join(" ".join(sentence.split()) for sentence in text), split=False)
    if not isinstance(text, str):
        raise InputError(f"{text_key!r} must be a string or a list of sentences.")
    if spans := record.get("spans"):
        given = spans if isinstance(spans, list) else [spans]
        return RawDocument(text, spans=tuple(_span(span, len(text)) for span in given))
    return RawDocument(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def _span(span: Any, length: int) -> tuple[int, int]:
    edges = [span.get("start"), span.get("end")] if isinstance(span, dict) else span
    match edges:
        case [int(start), int(end), *_] if 0 <= start < end <= length:
            return start, end
    raise InputError(f"the span {span!r:.60} is not [start, end] within the text's {length:,} characters.")


def _pair(record: dict[str, Any], text_key: str) -> RawDocument:
    keys = next((keys for keys in _PAIR_KEYS if keys[0] in record and keys[1] in record), None)
    if not keys:
        raise InputError(
            f"there is no key {text_key!r}, only {list(record)!r:.200}. Name one with --text_key."
        )
    if not all(isinstance(record[key], str) and record[key].strip() for key in keys):
        raise InputError(f"{keys[0]!r} and {keys[1]!r} must both be text.")
    if (label := record.get("label")) not in (0, 1, "0", "1"):
        raise InputError(f"the 'label' of a pair must be 0 or 1, not {label!r:.60}.")
    text = "\n".join(" ".join(record[key].split()) for key in keys)
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InputError(f"a pair may have at most {MAX_DOCUMENT_CHARACTERS:,} characters.")
    return RawDocument(text, split=False, pair_label=int(record["label"]))
