"""Says how a file was read, and shows an example as the model gets it."""

import logging
from typing import Any

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.printing import visible
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)

_CHARACTERS_SHOWN = 300


def log_reading(reading: Reading, example: Example, feature: Feature | None, maker: FeatureMaker) -> None:
    """Log the file's layout and columns, and one example with its first feature."""
    shown = show_example(maker.task, reading, example, feature, maker.tokenizer)
    for line in (f"read as {how_read(reading.layout, reading.columns)}", example_line(**shown)):
        logger.info("  %s", visible(line))


def counted(examples: int) -> str:
    """Word a number of examples."""
    return f"{examples:,} example{'s' * (examples != 1)}"


def how_read(layout: str, columns: dict[str, str]) -> str:
    """Word a layout and the columns that were chosen in it."""
    chosen = "; ".join(f"{role} from {column}" for role, column in columns.items())
    return f"{layout}: {chosen}" if chosen else layout


def show_example(
    task: Task, reading: Reading, example: Example, feature: Feature | None, tokenizer: ErnieTokenizer | None
) -> dict[str, Any]:
    """Describe an example as plain JSON. It has the tokens of a first row only if there is a feature."""
    row = feature.token_ids[: feature.lengths[0]] if feature else None
    return {
        "place": example.place.removeprefix(f"{reading.name}, "),
        "texts": example.texts,
        "tokens": tokenizer.readable_tokens(row) if tokenizer and row is not None else None,
        "label": type_of(task).show_label(task, example) if reading.labelled else None,
    }


def example_line(place: str, texts: list[str], tokens: list[str] | None, label: str | None) -> str:
    """Word what `show_example` gives, cut short."""
    given = " | ".join(map(_shortened, texts)) if tokens is None else " ".join(tokens)
    return f"{place}: {_shortened(given)}" + ("" if label is None else f"  ->  {_shortened(label)}")


def _shortened(text: str) -> str:
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]} ..."
