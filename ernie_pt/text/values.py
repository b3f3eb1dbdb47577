"""Reads a cell or a JSON value as text, a list or a number."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ernie_pt.errors import InputError

_LONGEST_LITERAL = 200_000
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?(?:e[-+]?\d+)?|True|False|\.{3}""")
_SPACED_LIST = re.compile(rf"\[\s*(?:{_ITEM.pattern})(?:\s+(?:{_ITEM.pattern}))+\s*\]")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LARGEST_NUMBER = 1e18  # its square is still a float32


def as_text(value: Any, place: str) -> str:
    """Give a single value as text: None is empty, and a number or a boolean is spelt as in JSON."""
    if not isinstance(value, str | int | float | None):
        raise InputError(f"{place}: expected a text or a single value, but found {value!r:.60}.")
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise InputError(f"{place}: the text has half of a surrogate pair, so it is not valid Unicode.")
    return text


def as_list(value: Any, place: str) -> list[Any] | None:
    """Give a list, or parse its JSON, Python or numpy spelling without running any of it; otherwise None."""
    if isinstance(value, list):
        return value
    text = as_text(value, place).strip()
    if not (text.startswith("[") and text.endswith("]")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if len(text) <= _LONGEST_LITERAL and _SPACED_LIST.fullmatch(text):
        items = _ITEM.findall(text)
        if "..." in items:
            raise InputError(
                f"{place}: numpy left out the middle of the list {text!r:.40}. Save the data as JSON lines."
            )
        text = f"[{','.join(items)}]"  # Python would join strings that have no comma between them
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parsed = ast.literal_eval(text) if len(text) <= _LONGEST_LITERAL else None
        if isinstance(parsed, list) and all(isinstance(item, str | int | float) for item in parsed):
            return parsed
    return None


def as_numbers(values: Sequence[Any], places: Sequence[str]) -> list[float]:
    """Parse a whole column of numbers at once, because only the other values can tell what 1,234 means."""
    texts = [
        unicodedata.normalize("NFKC", as_text(value, place)).strip().replace("\u2212", "-")
        for value, place in zip(values, places, strict=True)
    ]
    commas = [text for text in texts if _DECIMAL_COMMA.fullmatch(text)]
    decimal_comma = not all(map(_MAYBE_THOUSANDS.fullmatch, commas)) and not any("." in t for t in texts)
    numbers = []
    for text, place in zip(texts, places, strict=True):
        try:
            number = float(text.replace(",", ".") if decimal_comma else text)
        except ValueError:
            number = {"true": 1.0, "false": 0.0}.get(text.lower(), math.nan)
        if not abs(number) < _LARGEST_NUMBER:
            cause = "may have a decimal or a thousands comma" if text in commas else "is not a usable number"
            raise InputError(f"{place}: the label {text!r:.40} {cause}. Write it as in 1234.5.")
        numbers.append(number)
    return numbers
