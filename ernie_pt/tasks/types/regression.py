"""Regression: a number for a text or a pair."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.metrics import pearson, spearman
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Outputs, Prediction, are_numbers, rounded
from ernie_pt.tasks.types.rows import RowType
from ernie_pt.text.values import as_numbers


class Regression(RowType):
    """An example's label, its target and its soft target are each one number."""

    problem_type = "regression"
    loss = kd_loss = adv_loss = "mse"
    divergences = ("mse",)
    takes_soft_labels = takes_smart = True
    answer_key = teacher_key = "score"
    metrics = ("pearson", "spearman")

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        numbers = as_numbers([each.label for each in examples], [each.place for each in examples])
        for example, number in zip(examples, numbers, strict=True):
            example.label = number

    def target(self, example: Example, maker: FeatureMaker) -> NDArray[Any]:
        return np.array([example.label], np.float32)

    def soft_target(self, values: list[Any], count: int, place: str) -> NDArray[np.float32]:
        if not are_numbers(values, count):
            raise InputError(f"{place}: a soft label must be one number, not {values!r:.60}.")
        return np.array(values, np.float32)

    def output_names(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return ("score",)

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        return {"score": rounded(outputs[0][1][0, 0])}

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return self.metrics

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        truth, values = [each.label for each in examples], [each["score"] for each in predictions]
        return {"pearson": pearson(truth, values), "spearman": spearman(truth, values)}

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Give 0, as a number that ignores the text has no correlation with the labels."""
        return dict.fromkeys(self.metrics, 0.0)
