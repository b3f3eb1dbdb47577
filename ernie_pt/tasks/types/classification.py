"""Classification: one of the task's labels for a text or a pair."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.labels import LabelNames, commonest_spellings, sorted_labels
from ernie_pt.tasks.metrics import CLASS_METRICS, auc, class_scores, scores_of_pairs
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import MetricGroups, Outputs, Prediction, rounded, softmax
from ernie_pt.tasks.types.label_sets import look_like_lists
from ernie_pt.tasks.types.rows import RowType
from ernie_pt.text.source import listing

logger = logging.getLogger(__name__)

_NEED_TWO_CLASSES = ("f1", "precision", "recall", "auc")
_LARGEST_MATRIX = 1000


class Classification(RowType):
    """An example's label is a name, and its target is that name's number."""

    takes_labels = has_classes = takes_class_weights = takes_san = True
    problem_type = "single_label_classification"
    loss = "ce"
    takes_soft_labels = takes_smart = True
    answer_key = "label"
    metrics = (*CLASS_METRICS, "auc", "cmat")
    metric_groups: ClassVar[MetricGroups] = {"cmat": ()}

    def read_label(self, value: Any, place: str) -> Any:
        if isinstance(value, list):
            raise InputError(
                f"{place}: the label {value!r:.60} is a list. For several labels on a row, use "
                "`task_type: multilabel`."
            )
        return super().read_label(value, place)

    def find_labels(self, task: Task, examples: Sequence[Example]) -> tuple[str, ...]:
        counts = Counter(example.label.strip() for example in examples)
        labels = sorted_labels(task, commonest_spellings(task, counts))
        if lists := look_like_lists(labels):
            logger.warning(
                "%s has labels that look like lists: %s. Each becomes a class of its own. For several labels "
                "on a row, use `task_type: multilabel`.",
                *(task.name, listing(lists, most=3)),
            )
        elif len(labels) > max(20, len(examples) / 2):
            logger.warning(
                "%s has %d labels in %d rows. Is %r the right column, and is this not a regression?",
                *(task.name, len(labels), len(examples), task.label),
            )
        return labels

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        names = LabelNames(task)
        for example in examples:
            example.label = names.find(example.label, example.place)

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        return Counter(example.label for example in examples)

    def target(self, example: Example, maker: FeatureMaker) -> NDArray[Any]:
        return np.array([maker.label_ids[example.label]])

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        logits = outputs[0][1][0]
        scores = map(rounded, softmax(logits))
        return {"label": task.labels[logits.argmax()], "scores": dict(zip(task.labels, scores, strict=True))}

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return ("acc",)

    def metric_names(self, task: Task) -> list[str]:
        names = super().metric_names(task)
        for name in names:
            if name in _NEED_TWO_CLASSES and len(task.labels) != 2:
                raise InputError(
                    f"{task.name}: the metric {name} needs two classes, but there are {len(task.labels)}. "
                    "Use acc, f1mac or mcc."
                )
        return names

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        truth, predicted = _classes(task, examples, predictions)
        area = auc(np.equal(truth, 1), [each["scores"][task.labels[1]] for each in predictions])
        return class_scores(truth, predicted, len(task.labels)) | {"auc": area}

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Score the commonest label of the training examples."""
        counts = Counter(example.label for example in train)
        guess = {"label": max(task.labels, key=counts.__getitem__), "scores": dict.fromkeys(task.labels, 0.0)}
        return self.measure(task, examples, [guess] * len(examples))

    def is_constant(self, task: Task, predictions: Sequence[Prediction]) -> bool:
        # A rare class may never be predicted, and still be ranked well.
        key = "scores" if self.metric_names(task)[0] == "auc" else "label"
        return all(each[key] == predictions[0][key] for each in predictions)

    def details(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        """Score each class, and give the confusion matrix, which has a row for each true label."""
        pairs = [(each.label, found["label"]) for each, found in zip(examples, predictions, strict=True)]
        classes = {"classes": scores_of_pairs(task.labels, pairs)}
        if len(task.labels) > _LARGEST_MATRIX:
            return classes
        matrix = np.zeros([len(task.labels)] * 2, np.int64)
        np.add.at(matrix, _classes(task, examples, predictions), 1)
        return classes | {"confusion": {"labels": list(task.labels), "counts": matrix.tolist()}}


def _classes(
    task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
) -> tuple[list[int], list[int]]:
    """Number the true labels and the predicted ones."""
    ids = {label: index for index, label in enumerate(task.labels)}
    return [ids[each.label] for each in examples], [ids[each["label"]] for each in predictions]
