"""Predictions as JSON lines or as GLUE's submission table. Users' text stays text in both."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ernie_pt.text.printing import as_json, on_one_line

_MAIN_KEYS = ("label", "best", "tags", "answer", "score")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
# A spreadsheet drops a leading quote and would then see what follows it.
_FORMULA_STARTS = ("=", "+", "-", "@", '"')


def json_lines(predictions: Sequence[dict[str, Any]]) -> str:
    return "".join(as_json(prediction) + "\n" for prediction in predictions)


def glue_table(predictions: Sequence[dict[str, Any]]) -> str:
    lines = ["index\tprediction\n"]
    for prediction in predictions:
        value = next(prediction[key] for key in _MAIN_KEYS if key in prediction)
        lines.append(
            f"{_cell(prediction['id'])}\t{_cell(' '.join(value) if isinstance(value, list) else value)}\n"
        )
    return "".join(lines)


def confusion_table(labels: list[str], counts: list[list[int]]) -> str:
    names = [on_one_line(label) for label in labels]
    rows = [
        ["true \\ predicted", *names],
        *([name, *map(str, row)] for name, row in zip(names, counts, strict=True)),
    ]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(" " * (width - _width(cell)) + cell for cell, width in zip(row, widths, strict=True))
        for row in rows
    )


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _cell(value: Any) -> str:
    text = on_one_line(str(value))
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text) else text
