"""The items that a Python program hands to a loaded model: texts, tuples of texts, or dicts."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import BY_POSITION, Example
from ernie_pt.tasks.published import with_usual_columns
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Record, listing


def listed_texts(texts: Iterable[str]) -> Iterator[str]:
    """Pass on the texts, and refuse anything else."""
    for index, text in enumerate(_listed(texts)):
        if not isinstance(text, str):
            raise InputError(f"item {index}: expected a text, but found {text!r:.60}.")
        yield text


def examples_of(items: Iterable[Any], task: Task) -> Iterator[Example]:
    """Make one example of each item. Its id is the item's index."""
    task, kind = replace(task, group="") if task.group else task, type_of(task)
    for index, item in enumerate(_listed(items)):
        read = _from_dict if isinstance(item, Mapping) else _from_texts
        reading, record = read(item, task, f"item {index}")
        for value in (record[name] for name in reading.text):
            # A file's cell may hold a number, but here None or NaN is a program's missing value.
            if not all(isinstance(each, str) for each in (value if isinstance(value, list) else [value])):
                raise InputError(f"{record.place}: expected a text, but found {value!r:.60}.")
        (example,) = kind.read_examples(reading, [record], [index], labelled=False)
        if example.id == BY_POSITION:
            example.id = index
        yield example


def _listed(items: Iterable[Any]) -> Iterable[Any]:
    """Refuse what would iterate as something else: a text by its letters, or a table by its columns."""
    is_table = hasattr(items, "columns") or isinstance(items, Mapping)
    if is_table or isinstance(items, str | bytes | Set) or not isinstance(items, Iterable):
        raise InputError(f"Give a list with an item for each example, and not one {type(items).__name__}.")
    return items


def _from_dict(item: Mapping[str, Any], task: Task, place: str) -> tuple[Task, Record]:
    record = Record.of(place, [(str(name), value) for name, value in item.items()])
    choices = [task] if task.text else with_usual_columns([task])
    usual = replace(task, text=task.text or type_of(task).text_columns)
    return next((each for each in choices if all(name in record for name in each.text)), usual), record


def _from_texts(item: Any, task: Task, place: str) -> tuple[Task, Record]:
    kind = type_of(task)
    is_words = isinstance(item, list) and kind.head_use == "tagging"
    texts = item if isinstance(item, tuple | list) and not is_words else [item]
    counts = (len(task.text),) if task.text else kind.text_counts
    if len(texts) not in counts:
        wanted = " or ".join("one text" if count == 1 else "a pair of texts" for count in counts)
        columns = f" ({listing(task.text or kind.text_columns)})" if counts == (2,) else ""
        raise InputError(f"{place}: {task.name} reads {wanted}{columns}, but this is {item!r:.60}.")
    task = task if task.text else replace(task, text=("text", "text_pair")[: len(texts)])
    return task, Record.of(place, list(zip(task.text, texts, strict=True)))
