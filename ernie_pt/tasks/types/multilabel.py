"""Multi-label classification: any number of the task's labels for a text or a pair."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.labels import LabelNames, commonest_spellings, sorted_labels
from ernie_pt.tasks.metrics import best_threshold, overlap_scores, scores_by_class
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Outputs, Prediction, are_numbers, rounded
from ernie_pt.tasks.types.label_sets import (
    find_separator,
    multi_hot_width,
    name_labels,
    numbered,
    read_cell,
    split_cells,
)
from ernie_pt.tasks.types.rows import RowType
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_text

logger = logging.getLogger(__name__)

_UNTUNED_THRESHOLD = 0.5
_ROWS_FOR_OWN_THRESHOLD = 10  # one that is tuned on fewer fits their noise


class MultiLabel(RowType):
    """An example's label is a list of names, which may be empty. Its target is a 0 or a 1 for each label."""

    takes_labels = has_classes = takes_label_sets = takes_class_weights = True
    problem_type = "multi_label_classification"
    loss = "bce"
    takes_soft_labels = takes_smart = True
    answer_key = "labels"
    list_separator = ","
    metrics = ("f1mic", "f1mac", "precision", "recall", "acc")

    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        if not (labelled and task.label_columns):
            return super().read_examples(task, records, ids, labelled)
        examples = super().read_examples(replace(task, label=task.label_columns[0]), records, ids, labelled)
        for example, record in zip(examples, records, strict=True):
            example.label = [as_text(record[name], record.place).strip() for name in task.label_columns]
        return examples

    def read_label(self, value: Any, place: str) -> Any:
        return read_cell(value, place)

    def find_labels(self, task: Task, examples: Sequence[Example]) -> tuple[str, ...]:
        rows = split_cells(task, examples)
        if width := multi_hot_width(rows):
            return numbered(width)
        counts = Counter(name for row in rows for name in row)
        return sorted_labels(task, commonest_spellings(task, counts))

    def fit_settings(self, task: Task, examples: Sequence[Example]) -> Task:
        return replace(task, separator=find_separator(task, examples))

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        names, order = LabelNames(task), {label: index for index, label in enumerate(task.labels)}
        for example, row in zip(examples, name_labels(task, examples), strict=True):
            example.label = sorted({names.find(name, example.place) for name in row}, key=order.__getitem__)

    def warn_of_training_data(self, task: Task, examples: Sequence[Example]) -> None:
        if all(len(example.label) < 2 for example in examples):
            logger.warning(
                "No row of %s has two labels. If a cell joins several, name what stands between them with "
                "`separator`.",
                task.name,
            )

    def show_label(self, task: Task, example: Example) -> str:
        return " + ".join(example.label) or "no label"

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        return Counter(name for example in examples for name in example.label)

    def balanced_weights(self, task: Task, examples: Sequence[Example]) -> list[float]:
        """Make the rows that have a label weigh as much as those that lack it."""
        counts = self.count_labels(task, examples)
        return [max(len(examples) - counts[name], 1) / max(counts[name], 1) for name in task.labels]

    def target(self, example: Example, maker: FeatureMaker) -> NDArray[Any]:
        target = np.zeros(len(maker.label_ids), np.int8)
        target[[maker.label_ids[name] for name in example.label]] = 1
        return target

    def soft_target(self, values: list[Any], count: int, place: str) -> NDArray[np.float32]:
        if not are_numbers(values, count) or min(values) < 0 or max(values) > 1:
            raise InputError(f"{place}: a soft label must be {count} probabilities, not {values!r:.60}.")
        return np.array(values, np.float32)

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        chances = [*map(rounded, np.exp(-np.logaddexp(0, -outputs[0][1][0].astype(np.float64))))]
        chosen = np.flatnonzero(np.array(chances) > _thresholds(task))
        scores = dict(zip(task.labels, chances, strict=True))
        return {"labels": [task.labels[index] for index in chosen], "scores": scores}

    def calibrate(self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Task:
        """Give each label the threshold of its best F1. Rare labels share that of the best micro F1."""
        if task.threshold or not (truth := _truth(task, examples)).any():
            return task
        scores = _scores(task, predictions)
        shared = best_threshold(truth.ravel(), scores.ravel())
        thresholds = [
            best_threshold(own, values) if own.sum() >= _ROWS_FOR_OWN_THRESHOLD else shared
            for own, values in zip(truth.T, scores.T, strict=True)
        ]
        return replace(task, thresholds=dict(zip(task.labels, thresholds, strict=True)))

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return ("f1mic", "f1mac")

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        """Score by the task's thresholds. `precision` and `recall` are micro averages."""
        truth, chosen = _truth(task, examples), _scores(task, predictions) > _thresholds(task)
        micro = overlap_scores((truth & chosen).sum(), chosen.sum(), truth.sum())
        each = _by_label(task, truth, chosen).values()
        return {
            "f1mic": micro.pop("f1"),
            "f1mac": sum(scores["f1"] for scores in each) / 100 / len(each),
            "acc": float((truth == chosen).all(axis=1).mean()),
            **micro,
        }

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Score giving every row the commonest training labels, as many of them as score best."""
        counts = self.count_labels(task, train)
        guesses = [{"scores": {name: counts[name] / len(train) for name in task.labels}}] * len(examples)
        threshold = best_threshold(_truth(task, examples).ravel(), _scores(task, guesses).ravel())
        return self.measure(replace(task, threshold=threshold, thresholds=None), examples, guesses)

    def is_constant(self, task: Task, predictions: Sequence[Prediction]) -> bool:
        chosen = _scores(task, predictions) > _thresholds(task)
        return bool((chosen == chosen[0]).all())

    def details(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        chosen = _scores(task, predictions) > _thresholds(task)
        return {"classes": _by_label(task, _truth(task, examples), chosen)}


def _thresholds(task: Task) -> NDArray[np.float64]:
    tuned = task.thresholds or {}
    # `evaluate --labels` may spell them in another case.
    tuned = {name.casefold(): value for name, value in tuned.items()} | tuned
    usual = task.threshold or _UNTUNED_THRESHOLD
    return np.array([tuned.get(name, tuned.get(name.casefold(), usual)) for name in task.labels])


def _truth(task: Task, examples: Sequence[Example]) -> NDArray[np.bool_]:
    return np.array([[name in example.label for name in task.labels] for example in examples])


def _scores(task: Task, predictions: Sequence[Prediction]) -> NDArray[np.float64]:
    return np.array([[each["scores"][name] for name in task.labels] for each in predictions])


def _by_label(task: Task, truth: NDArray[np.bool_], chosen: NDArray[np.bool_]) -> dict[str, dict[str, float]]:
    counts = (
        dict(zip(task.labels, each.sum(axis=0), strict=True)) for each in (truth & chosen, chosen, truth)
    )
    return scores_by_class(task.labels, *counts)
