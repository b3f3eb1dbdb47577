"""Walks a JSON document a value at a time, so that a long list is never all in memory.

The standard decoder parses each value. ijson refuses the NaN and the raw tabs that Python and pandas write.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.text.source import Source

MAX_VALUE_CHARACTERS = 64_000_000
_SPACE = re.compile(r"[\s\ufeff]*")
_LONGEST_WORD = 12  # an escaped surrogate pair; -Infinity is shorter


class RepeatingObject(dict[str, Any]):
    """An object that has a key twice."""

    pairs: list[tuple[str, Any]]


def object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dictionary that remembers every value of a repeated key."""
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = RepeatingObject(plain)
    repeating.pairs = pairs
    return repeating


DECODER = json.JSONDecoder(strict=False, object_pairs_hook=object_of)


def not_json(place: str, cause: str, column: int) -> InputError:
    return InputError(f"{place}: not valid JSON ({cause}, at column {column}).")


def beyond_reason(place: str) -> InputError:
    return InputError(f"{place}: not valid JSON (it is nested or sized beyond reason).")


class JsonStream:
    """A position in a JSON document."""

    def __init__(self, source: Source) -> None:
        self._source, self._pieces = source, source.new_pass(main=True).pieces()
        self._text, self._at = "", 0
        self._line, self._column = 1, 0  # of the start of `_text`

    def peek(self) -> str:
        """Skip white space, and give the next character; an empty string at the end."""
        while (end := _SPACE.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            if not self._read_more():
                return ""
        self._at = end
        return self._text[end]

    def value(self) -> Any:
        """Parse the next value whole."""
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                offset = error.pos - self._at
                is_cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_WORD >= len(self._text)
                if not (is_cut and self._read_more()):
                    raise self._error(error.msg, offset) from None
            except (ValueError, RecursionError, MemoryError):
                raise beyond_reason(self.place()) from None
            else:
                # A number may go on in the next piece.
                if end + _LONGEST_WORD < len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def items(self) -> Iterator[Any]:
        """Parse the list that comes next, an item at a time."""
        return (self.value() for _ in self._members("]"))

    def keys(self) -> Iterator[str]:
        """Yield the keys of the object that comes next. The caller reads each one's value."""
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self._error("Expecting property name enclosed in double quotes")
            key = self.value()
            self._take(":")
            yield key

    def place(self, offset: int = 0) -> str:
        return self._source.place(self._line + self._text.count("\n", 0, self._at + offset))

    def _members(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self._take(",")
                yield
        self._at += 1

    def _take(self, delimiter: str) -> None:
        if self.peek() != delimiter:
            raise self._error(f"Expecting {delimiter!r} delimiter")
        self._at += 1

    def _error(self, cause: str, offset: int = 0) -> InputError:
        return not_json(self.place(offset), cause, self._column_of(self._at + offset) + 1)

    def _column_of(self, position: int) -> int:
        start = self._text.rfind("\n", 0, position) + 1
        return position - start + (0 if start else self._column)

    def _read_more(self) -> bool:
        """Drop what has been parsed and double the rest, so that a long value is parsed only a few times."""
        size = held = len(self._text) - self._at
        if held > MAX_VALUE_CHARACTERS:
            raise InputError(
                f"{self.place()}: one JSON value has over {MAX_VALUE_CHARACTERS:,} characters, counted after "
                "decompression. Save the records as a list, or as JSON lines."
            )
        pieces = []
        while size <= min(2 * held, MAX_VALUE_CHARACTERS) and (piece := next(self._pieces, "")):
            pieces.append(piece)
            size += len(piece)
        if pieces:
            self._line += self._text.count("\n", 0, self._at)
            self._column = self._column_of(self._at)
            self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        return bool(pieces)
