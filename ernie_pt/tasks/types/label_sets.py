"""Reads the set of labels of a row: from a list, from a joined text, or from a 0/1 column for each."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import listing
from ernie_pt.text.values import as_list, as_text

SPACE = "space"
"""How a task spells the separator that a task file cannot hold."""

_SEPARATORS = {",": ",\uff0c", ";": ";\uff1b", "|": "|\uff5c", "、": "、"}
"""Those that are found without being named, each with its Chinese form."""
_BRACKETED = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}|\(([\d\s,]*)\)|set\(()\)")
_MARKS = {"true": True, "yes": True, "x": True, "是": True, "false": False, "no": False, "否": False}


def read_cell(value: Any, place: str) -> list[str] | str:
    """Give a cell's items if it is a list, and otherwise its text, which is yet to be split."""
    items = list(value) if isinstance(value, tuple | set | frozenset) else as_list(value, place)
    if items is not None:
        return [as_text(item, place).strip() for item in items]
    text = "" if value != value else as_text(value, place).strip()  # pandas has NaN for an empty cell
    if re.match(r"[({]['\"]", text) and (items := as_list(f"[{text[1:-1]}]", place)):  # a tuple or a set
        return read_cell(items, place)
    if match := _BRACKETED.fullmatch(text):
        inside = next(group for group in match.groups() if group is not None)
        return [name for item in re.split("[,\uff0c]", inside) if (name := item.strip().strip("'\""))]
    return text


def find_separator(task: Task, examples: Sequence[Example]) -> str:
    """Give the task's separator, or else the only one that its joined labels have, if any."""
    if task.separator:
        return task.separator
    texts = {each.label: each.place for each in examples if isinstance(each.label, str)}
    unknown = [text for text in texts if text not in task.labels]
    found = {
        name: text for name, marks in _SEPARATORS.items() for text in unknown if any(c in text for c in marks)
    }
    if len(found) > 1:
        raise InputError(
            f"{task.name}: the labels have both {' and '.join(map(repr, found))}, as in "
            f"{listing(sorted(set(found.values())))}. Name the one between labels with `separator`."
        )
    spaced = [text for text in unknown if len(text.split()) > 1]
    if found or not spaced:
        return next(iter(found), "")
    words = {word for text in spaced for word in text.split()}
    if words <= set(task.labels) or all(map(str.isdecimal, words)):
        return SPACE
    raise InputError(
        f"{texts[spaced[0]]}: {spaced[0]!r:.60} may be one label or several. If spaces stand between labels, "
        f"give the task `separator: {SPACE}`; otherwise name what does, such as `separator: ','`."
    )


def name_labels(task: Task, examples: Sequence[Example]) -> list[list[str]]:
    """List the labels of each example as the file spells them."""
    if task.label_columns:
        return _marked(examples, [each.label for each in examples], task.label_columns)
    rows = split_cells(task, examples)
    if not multi_hot_width(rows, len(task.labels)):
        return [[name for name in row if name] for row in rows]
    if not task.numbered_labels and task.labels != numbered(len(task.labels)):
        raise InputError(
            f"{examples[0].place}: the labels are given as 0s and 1s, but {task.name} does not know their "
            "order. List them in the task's `labels`, or give their names."
        )
    return _marked(examples, rows, task.labels)


def split_cells(task: Task, examples: Sequence[Example]) -> list[list[str]]:
    """Give the items of each example's label cell."""
    separator = find_separator(task, examples)
    return [_split(each.label, separator, task.labels) for each in examples]


def numbered(count: int) -> tuple[str, ...]:
    """Name labels that have no names."""
    return tuple(map(str, range(count)))


def multi_hot_width(rows: Sequence[Sequence[str]], labels: int = 0) -> int:
    """Give the length of the rows if each is a 0 or a 1 for every label, and 0 if they name labels."""
    are_marks = all(_mark(item) is not None for row in rows for item in row)
    widths = Counter(map(len, rows))
    if not are_marks or max(widths) < 2:
        return 0
    # No list of names repeats one, and no file has both of its two labels on every row.
    repeats = any(len(set(row)) < len(row) for row in rows)
    is_even = len(widths) == 1 and (labels in widths or not labels)
    return widths.most_common(1)[0][0] if repeats or is_even else 0


def look_like_lists(labels: Collection[str]) -> list[str]:
    """Find the classes that are lists, or are joined from parts that occur in other classes too."""
    marks = re.escape("".join(_SEPARATORS.values()))
    parts = {label: {part.strip() for part in re.split(f"[{marks}]", label)} - {""} for label in labels}
    uses = Counter(part for each in parts.values() for part in each)
    return sorted(
        label
        for label, own in parts.items()
        if re.fullmatch(r"\[\s*(['\"].*)?\]", label) or (len(own) > 1 and any(uses[part] > 1 for part in own))
    )


def _split(cell: list[str] | str, separator: str, labels: Collection[str]) -> list[str]:
    if isinstance(cell, list):
        return cell
    if not separator or cell in labels:
        return [cell] if cell else []
    if separator == SPACE:
        return cell.split()
    pattern = "|".join(map(re.escape, _SEPARATORS.get(separator, [separator])))
    return [name for part in re.split(pattern, cell) if (name := part.strip())]


@lru_cache(maxsize=256)
def _mark(cell: str) -> bool | None:
    """Read a yes or a no, in a word or a number. Anything else gives None."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell))
    except ValueError:
        return _MARKS.get(cell.casefold())


def _marked(
    examples: Sequence[Example], rows: Sequence[Sequence[str]], names: Sequence[str]
) -> list[list[str]]:
    """Name the labels that each row marks. A blank is a 0, unless it may be a missing value."""
    has_zeros = any(_mark(cell) is False for row in rows for cell in row)
    for example, row in zip(examples, rows, strict=True):
        if len(row) != len(names):
            raise InputError(
                f"{example.place}: expected a 0 or a 1 for each of {len(names)} labels, but found {len(row)}."
            )
        for name, cell in zip(names, row, strict=True):
            if _mark(cell) is None and (cell or has_zeros):
                found = f"{cell!r:.40}" if cell else "empty"
                raise InputError(f"{example.place}: the label {name!r:.40} must be 0 or 1, but is {found}.")
    return [[name for name, cell in zip(names, row, strict=True) if _mark(cell)] for row in rows]
