"""The base of the task types whose head reads each row's pooled state."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import Feature, FeatureMaker, Pair
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import TaskType
from ernie_pt.text.source import Record, listing
from ernie_pt.text.values import as_text
from ernie_pt.tokenizer.algorithms import Encoded


class RowType(TaskType):
    """By default an example is one record, with one text or two and a label."""

    text_columns: tuple[str, ...] = ("text",)
    text_counts: tuple[int, ...] = (1, 2)
    truncates = True
    head_use = "rows"

    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        return [
            Example(
                id_,
                record.place,
                _texts(task, record, labelled),
                self.read_label(record[task.label], record.place) if labelled else None,
            )
            for record, id_ in zip(records, ids, strict=True)
        ]

    def read_label(self, value: Any, place: str) -> Any:
        """Read the value of a record's label column."""
        return as_text(value, place)

    def make_features(self, example: Example, texts: list[Encoded], maker: FeatureMaker) -> list[Feature]:
        first, *others = (ids for ids, _ in texts)
        return [self.from_pairs(example, [(first, second) for second in others or [[]]], maker)]

    def from_pairs(self, example: Example, pairs: list[Pair], maker: FeatureMaker) -> Feature:
        """Make one feature with a row for each pair, truncated to fit."""
        kept = [maker.truncate(pair) for pair in pairs]
        feature = maker.join(kept)
        feature.is_cut = sum(map(len, chain(*kept))) < sum(map(len, chain(*pairs)))
        if maker.task.san_turns:  # that head is told where the premise ends
            second = kept[0][1]
            feature.reads[0] = feature.lengths[0] - (len(second) + 1 if second else 0)
        if maker.training:
            feature.target = self.target(example, maker)
        return feature

    @abstractmethod
    def target(self, example: Example, maker: FeatureMaker) -> NDArray[Any]:
        """Turn an example's resolved label into the array that its loss reads."""


def _texts(task: Task, record: Record, labelled: bool) -> list[str]:
    texts = [as_text(record[name], record.place) for name in task.text]
    if labelled and not any(text.strip() for text in texts):
        filled = sum(value not in ("", None) for value in record.values.values())
        raise InputError(
            f"{record.place}: expected {len(record.values)} columns, but found {filled}: "
            f"{listing(task.text)} is empty. Fill it in, or delete the row."
        )
    return texts
