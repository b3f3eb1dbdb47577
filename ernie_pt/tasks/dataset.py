"""A task's examples together with their features."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.given.rows import Data
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.readers import mtdnn_ids
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.showing import counted, log_reading
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.training.splits import read_file
from ernie_pt.tasks.types.base import Logits, Outputs, Prediction
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Source
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)

_FEWEST_TO_JUDGE = 10


@dataclass(frozen=True)
class Dataset:
    """The examples of one file, or of all a task's training files."""

    task: Task
    examples: list[Example]
    features: PackedFeatures
    """The features of all the examples, in the same order."""
    labelled: bool

    @property
    def fingerprint(self) -> str:
        """A checksum of all that training reads, which a resumed run compares."""
        return f"{len(self.features)} rows, {self.features.checksum():08x}"

    def decode(self, logits: Sequence[Logits]) -> list[Prediction]:
        """Turn the logits of each feature into a prediction for each example, in order."""
        outputs: list[Outputs] = [[] for _ in self.examples]
        for feature, values in zip(self.features, logits, strict=True):
            outputs[feature.example].append((feature, values))
        kind = type_of(self.task)
        return [
            {"id": example.id, **kind.decode(self.task, example, own)}
            for example, own in zip(self.examples, outputs, strict=True)
        ]

    @property
    def metric_names(self) -> list[str]:
        """The keys of `score`, with the main one first."""
        return type_of(self.task).metric_names(self.task)

    def score(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        """Score the predictions by the task's metrics, each as a percentage."""
        values = type_of(self.task).measure(self.task, self.examples, predictions)
        return {name: 100 * values[name] for name in self.metric_names}

    def warn_if_constant(self, predictions: Sequence[Prediction], model: str) -> None:
        """Warn of a model that gives every example the same answer, unless the labels do so too."""
        kind = type_of(self.task)
        varies = len(kind.count_labels(self.task, self.examples)) != 1 if self.labelled else True
        if len(predictions) >= _FEWEST_TO_JUDGE and varies and kind.is_constant(self.task, predictions):
            hint = " For a rare class, see `class_weights` and the metric f1mac." * kind.takes_class_weights
            logger.warning(
                "%s predicts the same for all %s of %s, so it has not learned the task, whatever its "
                "score. Try more epochs or another --lr.%s",
                *(model, counted(len(predictions)), self.task.name, hint),
            )


def read_dataset(
    data: str | Data | Source,
    task: Task,
    tokenizer: ErnieTokenizer,
    *,
    labelled: bool,
    encoding: str | None = None,
    needs_id: bool = False,
) -> Dataset:
    """Read a file to predict or to score. Its features have no targets."""
    return held_out_dataset(*read_file(data, task, labelled, encoding, needs_id), task, tokenizer)


def held_out_dataset(
    reading: Reading, examples: list[Example], task: Task, tokenizer: ErnieTokenizer
) -> Dataset:
    """Make features without targets for a file's examples, and log what was read."""
    maker = FeatureMaker(task, tokenizer, training=False)
    dataset = make_dataset(reading.name, examples, maker)
    log_reading(reading, examples[0], next(make_features(examples[:1], maker), None), maker)
    return replace(dataset, labelled=reading.labelled)


def make_dataset(name: str, examples: list[Example], maker: FeatureMaker) -> Dataset:
    """Make the features of the examples, and log under `name` how many were too long for one row."""
    task, features = maker.task, PackedFeatures(make_features(examples, maker))
    too_long = features.count_cut_examples()
    note = f"; {long_examples_note(task, too_long)}" if too_long else ""
    logger.info("%s: %s%s.", name, counted(len(examples)), note)
    return Dataset(task, examples, features, maker.training)


def make_features(examples: Sequence[Example], maker: FeatureMaker) -> Iterator[Feature]:
    """Yield the features of each example in turn."""
    kind = type_of(maker.task)
    encoded = maker.encode((example for example in examples if not example.tokenised), kind.truncates)
    for index, example in enumerate(examples):
        if example.tokenised:
            own = mtdnn_ids.make_features(example, maker)
        else:
            own = kind.make_features(example, next(encoded), maker)
        for feature in own:
            feature.example = index
            yield feature


def long_examples_note(task: Task, count: int) -> str:
    """Say what became of the examples that were too long for one row."""
    return f"{count:,} had over {task.max_seqlen} tokens and were {type_of(task).long_examples_are}"
