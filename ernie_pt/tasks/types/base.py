"""What a task type says about itself, from the columns of its files to its scores."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.model.formats.task_heads import HeadUse
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import Record
from ernie_pt.tokenizer.algorithms import Encoded

Prediction = dict[str, Any]
"""The JSON object that is written for one example."""
Logits = NDArray[np.float32]
"""A head's outputs for one feature: [reads, outputs]."""
Outputs = list[tuple[Feature, Logits]]
"""The features of one example, each with its logits."""
MetricGroups = dict[str, tuple[str, ...]]


class TaskType(ABC):
    """A kind of task. It holds no state: what differs between tasks of one kind is in their `Task`."""

    text_columns: tuple[str, ...]
    """The default of a task's `text`."""
    text_counts: tuple[int, ...]
    """How many columns a task's `text` may name."""
    label_column: str = "label"
    """The default of a task's `label`."""
    takes_labels: bool = False
    """Whether a task may list `labels`."""
    has_classes: bool = False
    """Whether a task needs labels. If it lists none, `find_labels` takes them from the training data."""
    takes_label_sets: bool = False
    """Whether a task may have a `separator`, a `threshold`, or several columns in `label`."""
    takes_class_weights: bool = False
    takes_san: bool = False
    long_examples_are: str = "truncated"
    """What becomes of an example that is too long for one row, in the words of the log."""
    truncates: bool = False
    """Whether a text's tokens past `max_seqlen` are never used, so that its start is enough to tokenise."""

    head_use: HeadUse
    """What the head reads, which is also the kind of class that holds it in an export."""
    problem_type: str | None = None
    """The `problem_type` of an export to transformers."""

    loss: str
    """The name of its loss in the table of supervised losses, and in a task file's `loss`."""
    takes_soft_labels: bool = False
    takes_smart: bool = False
    divergences: tuple[str, ...] = ("mse", "kl", "symkl", "nskl", "nssymkl", "js", "hl")
    """The choices for a task's `kd_loss` and `adv_loss`, whose defaults follow."""
    kd_loss: str = "kl"
    adv_loss: str = "symkl"

    answer_key: str
    """The key of a prediction that goes into a submission table."""
    list_separator: str = " "
    """What joins that value there, if it is a list."""
    teacher_key: str = "scores"
    """The key of a prediction that a student takes as its soft label."""
    metrics: tuple[str, ...]
    """The names that a task's `metrics` may list."""
    metric_groups: ClassVar[MetricGroups] = {}
    """The names in `metrics` that stand for several scores, or for none."""

    @abstractmethod
    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        """Turn table rows or JSON objects into examples, with labels as the file spells them.

        A long file comes in several calls.
        """

    def other_layouts(self, task: Task) -> list[Task]:
        """List the task under other columns, to try in turn on a held-out file that lacks its own."""
        return []

    def example_key(self, task: Task, record: Record) -> Hashable | None:
        """Give what the records of one example share, so that they come in one call.

        A type whose examples are always one record gives None.
        """
        return None

    def find_labels(self, task: Task, examples: Sequence[Example]) -> tuple[str, ...]:
        """Collect the classes that the training examples use, in the order of the head's outputs."""
        return ()

    def fit_settings(self, task: Task, examples: Sequence[Example]) -> Task:
        """Fill in the task's other settings that follow from its training examples."""
        return task

    def fit_decoding(self, task: Task, features: Iterable[Feature], may_change: bool) -> Task:
        """Check the settings of `decode` against the training features, and fit them if `may_change`."""
        return task

    def infer_settings(self, task: Task, predictions: Iterable[Prediction]) -> Task:
        """Fill in what the head of an earlier release lacks, from the predictions that its run left."""
        return task

    @abstractmethod
    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        """Check each example's label, and replace it by the form that features and scores use."""

    @abstractmethod
    def make_features(self, example: Example, texts: list[Encoded], maker: FeatureMaker) -> list[Feature]:
        """Lay out an example's encoded texts as features, with targets if `maker.training`."""

    def warn_of_training_data(self, task: Task, examples: Sequence[Example]) -> None:  # noqa: B027
        """Log what, in the resolved labels, suggests that the task cannot be learned as it is."""

    def shared_texts(self, example: Example) -> Sequence[str]:
        """Give the texts that must not be both in the training set and in a dev set split from it."""
        return example.texts

    def balanced_weights(self, task: Task, examples: Sequence[Example]) -> list[float]:
        """Give each of the task's labels the weight at which all of them weigh the same in the loss."""
        return inverse_frequencies(task.labels, self.count_labels(task, examples))

    def show_label(self, task: Task, example: Example) -> str:
        """Spell an example's resolved label for a person to check."""
        return str(example.label)

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        """Count the examples' resolved labels, if they come in kinds."""
        return Counter()

    def soft_target(self, values: list[Any], count: int, place: str) -> NDArray[np.float32]:
        """Check a teacher's `count` values for one feature, and return them as its soft target."""
        if not are_numbers(values, count) or min(values) < 0 or abs(sum(values) - 1) > 0.02:
            raise InputError(f"{place}: a soft label must be {count} probabilities, not {values!r:.60}.")
        return (np.array(values) / sum(values)).astype(np.float32)

    def output_names(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """Name the outputs of the head of a task that has these labels."""
        return labels

    @abstractmethod
    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        """Turn the logits of an example's features into its prediction, without the id."""

    def as_label(self, prediction: Prediction) -> Any:
        """Give the resolved label for which this prediction would be right."""
        return prediction[self.answer_key]

    def items_from_text(self, pieces: Iterator[str], text_count: int) -> Iterator[Any]:
        """Make the items of a loaded model's `predict` out of running text, for a teacher to label."""
        return zip(*[pieces] * text_count, strict=False)

    def calibrate(self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Task:
        """Tune the settings of `decode` on the dev examples. `measure` needs no new predictions."""
        return task

    @abstractmethod
    def default_metrics(self, task: Task) -> tuple[str, ...]:
        """Choose the scores of a task that lists none, with the main one first."""

    def metric_names(self, task: Task) -> list[str]:
        """List the scores that the task reports, with the main one first. Refuse one that does not suit."""
        names = [each for name in task.metrics for each in self.metric_groups.get(name, (name,))]
        for name in names:
            if name not in self.metrics:
                raise InputError(f"{task.name}: {name!r:.40} is not a metric of {task.task_type}.")
        return list(dict.fromkeys(names or self.default_metrics(task)))

    @abstractmethod
    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        """Compute every metric of this type as a fraction, or as NaN if the data leaves it undefined."""

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float] | None:
        """Give what `measure` would for a model that ignores the text, or None if the type has no such."""
        return None

    def is_constant(self, task: Task, predictions: Sequence[Prediction]) -> bool:
        """Tell whether the predictions are all the same, as those of a collapsed model are."""
        return all(each[self.answer_key] == predictions[0][self.answer_key] for each in predictions)

    def details(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        """Give the JSON values that an evaluation reports besides its scores."""
        return {}


def inverse_frequencies(labels: Sequence[str], counts: Counter[str]) -> list[float]:
    """Weigh each label by the inverse of its count, so that the mean weight of what was counted is 1."""
    return [counts.total() / len(counts) / counts[label] if counts[label] else 1.0 for label in labels]


def are_numbers(values: list[Any], count: int) -> bool:
    """Tell whether there are `count` values, each a number whose square fits in a float32."""
    return len(values) == count and all(type(value) in (int, float) and abs(value) < 1e18 for value in values)


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Turn logits into probabilities along the last axis."""
    powers = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def rounded(value: float) -> float:
    """Round to the seven digits that a float32 has."""
    return float(f"{value:.7g}")
