"""Makes users' text safe to print: readable in any script, with nothing that a terminal would act on."""

import json
from collections.abc import Callable
from typing import Any


def visible(text: str, spell: Callable[[str], str] = lambda character: ascii(character)[1:-1]) -> str:
    """Replace each unprintable character, line breaks included, by `spell`; by default, by its escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else spell(c) for c in text)


def on_one_line(text: str) -> str:
    """Replace each unprintable character by a space, as a table's cell needs."""
    return visible(text, lambda character: " ").strip()


def as_json(value: Any, indent: int | None = None) -> str:
    """Serialise `value` with only its unprintable characters escaped."""
    lines = json.dumps(value, ensure_ascii=False, indent=indent).split("\n")
    return "\n".join(visible(line, lambda character: json.dumps(character)[1:-1]) for line in lines)
