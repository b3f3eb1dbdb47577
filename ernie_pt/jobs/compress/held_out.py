"""The examples that score a student: by their labels, or else by the teacher's predictions."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from ernie_pt.errors import InputError
from ernie_pt.jobs.compress.examples import Examples, has_labels
from ernie_pt.tasks.dataset import Dataset, make_features
from ernie_pt.tasks.embedding.passages import Passages
from ernie_pt.tasks.embedding.search import ready_to_score
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.training.splits import read_file
from ernie_pt.tasks.types.base import Prediction
from ernie_pt.tasks.types.table import gives_vectors, type_of
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)

_MOST_SET_ASIDE = 500


class HeldOut:
    """The task's first dev file, or examples that are kept out of training."""

    def __init__(self, entry: TaskEntry, examples: Examples, encoding: str | None) -> None:
        task, self.examples, self.has_labels = examples.task, examples.labelled_dev, True
        if data := next(iter(entry.dev.values()), None):
            self.has_labels = has_labels(data, task, encoding)
            try:
                self.examples = read_file(data, task, self.has_labels, encoding)[1]
            except InputError as error:
                hint = " If its labels are numbers, list the teacher's under `labels`, in that order."
                raise InputError(f"{error}{hint if task.labels else ''}") from None
        elif not self.examples:
            self.examples, self.has_labels = examples.set_aside(_MOST_SET_ASIDE), False
            if gives_vectors(task):  # a prediction is the cosine of two texts
                self.examples = [replace(each, texts=each.texts[:2]) for each in self.examples]
        self._passages = Passages.read(entry.passages, task, encoding) if entry.passages else None
        self._is_labelled = self.has_labels
        source = "their labels" if self.has_labels else "the teacher's predictions"
        logger.info(f"Scores are on {len(self.examples):,} held-out examples, against {source}.")

    def dataset(self, task: Task, tokenizer: ErnieTokenizer) -> Dataset:
        """Make the features for a model. Until `label_by` has run, it may have no labels."""
        features = PackedFeatures(make_features(self.examples, FeatureMaker(task, tokenizer, training=False)))
        return ready_to_score(Dataset(task, self.examples, features, True), self._passages, tokenizer)

    def label_by(self, task: Task, teacher: Callable[[], Sequence[Prediction]]) -> None:
        """Take the teacher's predictions for labels, unless there are labels already."""
        if not self._is_labelled:
            for example, prediction in zip(self.examples, teacher(), strict=True):
                example.label = type_of(task).as_label(prediction)
            self._is_labelled = True


def main_score(dataset: Dataset, predictions: Sequence[Prediction]) -> float | None:
    """Give the task's first metric, unless the data leaves it undefined."""
    score = dataset.score(predictions)[dataset.metric_names[0]]
    return score if math.isfinite(score) else None
