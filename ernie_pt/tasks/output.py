"""Predictions as JSON lines or GLUE's submission table. Text is escaped so that it stays text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ernie_pt.text.printing import as_json, on_one_line

_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
# A spreadsheet drops a leading quote and would then see what follows it.
_FORMULA_STARTS = ("=", "+", "-", "@", '"')


def json_lines(predictions: Sequence[dict[str, Any]]) -> str:
    """Format each prediction as one line of JSON."""
    return "".join(as_json(prediction) + "\n" for prediction in predictions)


def glue_table(
    predictions: Sequence[dict[str, Any]], key: str, with_header: bool = True, separator: str = " "
) -> str:
    """Format each prediction's id and its value under `key` as a row of TSV."""
    lines = ["index\tprediction\n"] * with_header
    for prediction in predictions:
        value = prediction[key]
        value = separator.join(value) if isinstance(value, list) else value
        lines.append(f"{_cell(prediction['id'])}\t{_cell(value)}\n")
    return "".join(lines)


def confusion_table(labels: list[str], counts: list[list[int]]) -> str:
    """Format a confusion matrix in aligned columns, for a terminal."""
    names = [on_one_line(label) for label in labels]
    rows = ([name, *map(str, row)] for name, row in zip(names, counts, strict=True))
    return _aligned([["true \\ predicted", *names], *rows])


def class_table(classes: dict[str, dict[str, float]]) -> str:
    """Format the scores of each class in aligned columns, for a terminal."""
    keys = ("precision", "recall", "f1")
    rows = (
        [on_one_line(name), *(f"{scores[key]:.2f}" for key in keys), f"{scores['count']:,}"]
        for name, scores in classes.items()
    )
    return _aligned([["", *keys, "count"], *rows])


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(terminal_width, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            " " * (width - terminal_width(cell)) + cell for cell, width in zip(row, widths, strict=True)
        )
        for row in rows
    )


def terminal_width(text: str) -> int:
    """Count the terminal columns that the text takes."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def _cell(value: Any) -> str:
    """Format a value so that a spreadsheet does not take it for a formula."""
    text = on_one_line(str(value))
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text) else text
