"""Finds a task's labels in its training data, and checks every file's labels against them."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import listing
from ernie_pt.text.values import as_numbers, as_text

logger = logging.getLogger(__name__)

MAX_LABELS = 100_000
_WHOLE_NUMBER = re.compile(r"(-?\d{1,15})(?:[.,]0+)?")


def find_labels(task: Task, examples: Sequence[Example]) -> tuple[str, ...]:
    """Sorted, and as numbers if they all are."""
    if task.task_type == "tagging":
        labels = {tag.strip() for example in examples for tag in example.label} - {""}
    else:
        labels = _commonest_spellings(task, Counter(example.label.strip() for example in examples))
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"The training data of {task.name} must have from 2 to {MAX_LABELS:,} labels, but has "
            f"{listing(sorted(labels))}. Is {task.label!r} the right column?"
        )
    if task.task_type == "classification" and len(labels) > max(20, len(examples) / 2):
        logger.warning(
            "%s has %d labels in %d rows. Is %r the right column, and is this not a regression?",
            *(task.name, len(labels), len(examples), task.label),
        )
    if all(map(_WHOLE_NUMBER.fullmatch, labels)):
        return tuple(sorted(labels, key=lambda label: int(_meaning(label))))
    return tuple(sorted(labels, key=lambda label: (label.casefold(), label)))


def resolve_labels(task: Task, examples: Sequence[Example]) -> None:
    """Replace each label, as its file spells it, by the task's own name for it or by a number."""
    names = _Names(task)
    if task.task_type == "classification":
        for example in examples:
            example.label = names.find(example.label, example.place)
    elif task.task_type == "tagging":
        for example in examples:
            _require_one_each(example, len(example.texts), "tag", "word")
            example.label = [names.find(tag, example.place) for tag in example.label]
    elif task.task_type == "regression":
        numbers = as_numbers([each.label for each in examples], [each.place for each in examples])
        for example, number in zip(examples, numbers, strict=True):
            example.label = number
    elif task.task_type == "ranking":
        _resolve_relevances(task, examples, names)


def _resolve_relevances(task: Task, examples: Sequence[Example], names: "_Names") -> None:
    for example in examples:
        _require_one_each(example, len(example.candidate_ids), "relevance", "candidate")
    values = [value for example in examples for value in example.label]
    places = [example.place for example in examples for _ in example.label]
    if task.labels:
        found = [names.find(as_text(value, at), at) for value, at in zip(values, places, strict=True)]
        values = [task.labels.index(name) for name in found]
    numbers = iter(as_numbers(values, places))
    for example in examples:
        example.label = [next(numbers) for _ in example.label]


def _require_one_each(example: Example, count: int, label: str, part: str) -> None:
    found = len(example.label) if isinstance(example.label, list) else 1
    if found != count or not isinstance(example.label, list):
        raise InputError(
            f"{example.place}: expected a {label} for each of {count} {part}s, but found {found}."
        )


def _meaning(label: str) -> str:
    """Spreadsheets turn true into TRUE, and scripts 1 into 1.0."""
    number = _WHOLE_NUMBER.fullmatch(label)
    return str(int(number[1])) if number else unicodedata.normalize("NFKC", label).casefold()


def _commonest_spellings(task: Task, counts: Counter[str]) -> set[str]:
    spellings: dict[str, list[str]] = {}
    for label, _ in counts.most_common():
        spellings.setdefault(_meaning(label), []).append(label)
    for same in spellings.values():
        if len(same) > 1:
            logger.warning(
                "%s: %s count as one label. `labels` can keep them apart.", task.name, listing(same)
            )
    lone = [same[0] for same in spellings.values() if counts[same[0]] == 1 and same[0]]
    if lone and counts.total() >= 10 * len(spellings):
        logger.warning(
            "%s has labels with a single row, which may be misspelt: %s.", task.name, listing(lone)
        )
    return {same[0] for same in spellings.values()} - {""}


class _Names:
    def __init__(self, task: Task) -> None:
        self._task, self._exact = task, set(task.labels)
        meanings = Counter(map(_meaning, task.labels))
        self._loose = {_meaning(label): label for label in task.labels if meanings[_meaning(label)] == 1}
        if not any(map(_WHOLE_NUMBER.fullmatch, task.labels)) and task.numbered_labels:
            self._loose |= {str(position): label for position, label in enumerate(task.labels)}

    def find(self, label: str, place: str) -> str:
        label = label.strip()
        if label in self._exact:
            return label
        if _meaning(label) in self._loose:
            return self._loose[_meaning(label)]
        if not label:
            raise InputError(f"{place}: the label is empty. Fill it in, or delete the row.")
        raise InputError(
            f"{place}: the label {label!r:.60} is not one that {self._task.name} is trained on "
            f"({listing(self._task.labels)}). Correct it, or list every label in the task's `labels`."
        )
