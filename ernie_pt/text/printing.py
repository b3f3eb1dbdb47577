"""Makes users' text safe to print: readable in any script, with nothing that a terminal would act on."""

import codecs
import json
import re
from collections.abc import Callable
from typing import Any

ESCAPE_AS_JSON = "ernie_pt.escape"
"""An error handler for a terminal that lacks a character. Printed JSON keeps its value."""
codecs.register_error(
    ESCAPE_AS_JSON,
    lambda error: (json.dumps(error.object[error.start : error.end])[1:-1], error.end),
)
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: str, spell: Callable[[str], str] = lambda character: ascii(character)[1:-1]) -> str:
    """Replace each unprintable character, line breaks included, by `spell`; by default, by its escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else spell(c) for c in text)


def inert(message: str) -> str:
    """Escape what a terminal would act on, and keep the message's lines and spaces."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], message)


def on_one_line(text: str) -> str:
    """Replace each unprintable character by a space, as a table's cell needs."""
    return visible(text, lambda character: " ").strip()


def as_json(value: Any, indent: int | None = None) -> str:
    """Serialise `value` with only its unprintable characters escaped."""
    lines = json.dumps(value, ensure_ascii=False, indent=indent).split("\n")
    return "\n".join(visible(line, lambda character: json.dumps(character)[1:-1]) for line in lines)
