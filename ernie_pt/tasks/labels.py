"""Label names: finding them in training data, and matching a file's spellings to them."""

import logging
import re
import unicodedata
from collections import Counter

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import listing

logger = logging.getLogger(__name__)

MAX_LABELS = 100_000
_WHOLE_NUMBER = re.compile(r"(-?\d{1,15})(?:[.,]0+)?")


def sorted_labels(task: Task, labels: set[str]) -> tuple[str, ...]:
    """Check the number of labels found in the training data, and sort them, as numbers if they all are."""
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"The training data of {task.name} must have from 2 to {MAX_LABELS:,} labels, but has "
            f"{listing(sorted(labels))}. Is {task.label!r} the right column?"
        )
    if all(map(_WHOLE_NUMBER.fullmatch, labels)):
        return tuple(sorted(labels, key=lambda label: int(_meaning(label))))
    return tuple(sorted(labels, key=lambda label: (label.casefold(), label)))


def require_one_each(example: Example, count: int, label: str, part: str) -> None:
    """Refuse an example whose label is not a list of `count`. `label` and `part` word the message."""
    found = len(example.label) if isinstance(example.label, list) else 1
    if found != count or not isinstance(example.label, list):
        raise InputError(
            f"{example.place}: expected a {label} for each of {count} {part}s, but found {found}."
        )


def commonest_spellings(task: Task, counts: Counter[str]) -> set[str]:
    """Keep one spelling of each label, and warn of those that were merged or look misspelt."""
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


def warn_of_like_spellings(task: Task, labels: set[str]) -> None:
    """Name the labels that differ only in their spelling, and that are kept apart all the same."""
    meanings = Counter(map(_meaning, labels))
    if alike := sorted((label for label in labels if meanings[_meaning(label)] > 1), key=_meaning):
        logger.warning("%s: %s count as different labels. Is one misspelt?", task.name, listing(alike))


class LabelNames:
    """A task's labels, with the other spellings that a file may use for them."""

    def __init__(self, task: Task) -> None:
        self._task, self._exact = task, set(task.labels)
        meanings = Counter(map(_meaning, task.labels))
        self._loose = {_meaning(label): label for label in task.labels if meanings[_meaning(label)] == 1}
        if not any(map(_WHOLE_NUMBER.fullmatch, task.labels)) and task.numbered_labels:
            self._loose |= {str(position): label for position, label in enumerate(task.labels)}

    def find(self, label: str, place: str) -> str:
        """Return the task's own name for a label, or refuse it."""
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


def _meaning(label: str) -> str:
    """Normalise a label's spelling: spreadsheets turn true into TRUE, and scripts 1 into 1.0."""
    number = _WHOLE_NUMBER.fullmatch(label)
    return str(int(number[1])) if number else unicodedata.normalize("NFKC", label).casefold()
