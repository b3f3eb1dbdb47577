"""A file of passages, which queries name by id or quote in full."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.given.rows import Data, source_of
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.types.table import gives_vectors
from ernie_pt.text.source import listing

_LIKE_AN_ID = re.compile(r"[\w.:#/-]*\d[\w.:#/-]*", re.ASCII)
_COLUMNS = "A file of passages has the column `text`, and `id` if queries name them so."


@dataclass
class Passages:
    """Distinct texts. One that is repeated is a single passage, which any of its ids names."""

    name: str
    ids: dict[str, ExampleId] = field(default_factory=dict)
    """The first id of each text, in the file's order."""
    texts: dict[str, str] = field(default_factory=dict)
    """The text of each id. It is empty if the file has no column of ids."""

    @classmethod
    def read(cls, data: str | Data, task: Task, encoding: str | None) -> "Passages":
        """Read a `text` column with any ids, or a text on each line."""
        layout = Task(name=task.name, task_type=task.task_type, text=("text",))
        reading = Reading(source_of(data, encoding), layout, labelled=False, remedy=_COLUMNS)
        passages = cls(reading.name)
        for example in reading.checked():
            text = example.texts[0]
            passages.ids.setdefault(text, example.id)
            if "id" in reading.columns and passages.texts.setdefault(str(example.id), text) != text:
                raise InputError(f"{example.place}: another passage has the id {example.id!r:.40} too.")
        return passages

    def text_of(self, given: str, place: str) -> str:
        """Find the passage that has this id or this text."""
        if given not in self.texts and given not in self.ids:
            lack = "" if self.texts else " That file has no column called id."
            raise InputError(f"{place}: {given!r:.60} is no id or text of a passage in {self.name}.{lack}")
        return self.texts.get(given, given)


def look_up_passages(
    entry: TaskEntry, examples: Sequence[Example], readings: Sequence[Reading], encoding: str | None
) -> None:
    """Replace the ids in an embedding task's training files by their passages. Texts stay as they are."""
    if not gives_vectors(entry.task) or entry.task.label:
        return
    passages = Passages.read(entry.passages, entry.task, encoding) if entry.passages else None
    for start, end in pairwise(accumulate((reading.count for reading in readings), initial=0)):
        queries = examples[start:end]
        if entry.task.negatives and not any(query.label.negatives for query in queries):
            raise InputError(f"{queries[0].place}: no row has a text in {listing(entry.task.negatives)}.")
        if not passages:
            refuse_ids(queries)
        elif _look_like_ids(queries) or 2 * sum(q.texts[1] in passages.texts for q in queries) > len(queries):
            for query in queries:
                query.texts[1:] = [passages.text_of(given, query.place) for given in query.texts[1:]]


def _look_like_ids(queries: Sequence[Example]) -> bool:
    """Tell whether every positive is one word with a digit in it."""
    return all(_LIKE_AN_ID.fullmatch(query.texts[1]) for query in queries)


def refuse_ids(queries: Sequence[Example]) -> None:
    """Refuse queries that seem to name passages, when there is no file of them."""
    if _look_like_ids(queries):
        raise InputError(
            f"{queries[0].place}: the positives look like ids, such as {queries[0].texts[1]!r:.40}. "
            "Give the file of their texts as the task's `passages`, or to evaluate as --passages."
        )
