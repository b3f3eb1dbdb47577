"""A task's examples together with their features."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.readers import mtdnn_ids
from ernie_pt.tasks.readers.detect import read_examples
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Logits, Outputs, Prediction
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Source
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """The examples of one file, or of all a task's training files."""

    task: Task
    examples: list[Example]
    features: list[Feature]
    """The features of all the examples, in the same order."""
    labelled: bool

    @property
    def fingerprint(self) -> str:
        """A checksum of all that training reads, which a resumed run compares."""
        checksum = 0
        for each in self.features:
            for array in (each.token_ids, each.type_ids, each.target, each.soft_target):
                checksum = checksum if array is None else zlib.crc32(array.data, checksum)
        return f"{len(self.features)} rows, {checksum:08x}"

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


def read_dataset(
    path: str | Path,
    task: Task,
    tokenizer: ErnieTokenizer,
    *,
    labelled: bool,
    encoding: str | None = None,
    needs_id: bool = False,
) -> Dataset:
    """Read a file to predict or to score. Its features have no targets."""
    source = Source(path, encoding)
    examples = read_examples(source, task, labelled, needs_id)
    if labelled:
        type_of(task).resolve_labels(task, examples)
    dataset = make_dataset(source.name, examples, FeatureMaker(task, tokenizer, training=False))
    return replace(dataset, labelled=labelled)


def make_dataset(name: str, examples: list[Example], maker: FeatureMaker) -> Dataset:
    """Make the features of the examples, and log under `name` how many were too long for one row."""
    task, kind = maker.task, type_of(maker.task)
    encoded = maker.encode([example for example in examples if not example.tokenised])
    features, too_long = [], 0
    for index, example in enumerate(examples):
        if example.tokenised:
            own = mtdnn_ids.make_features(example, maker)
        else:
            own = kind.make_features(example, next(encoded), maker)
        for feature in own:
            feature.example = index
        features += own
        too_long += any(feature.is_cut for feature in own)
    fate = kind.long_examples_are
    note = f"; {too_long:,} had over {task.max_seqlen} tokens and were {fate}" if too_long else ""
    logger.info("%s: %s examples%s.", name, f"{len(examples):,}", note)
    return Dataset(task, examples, features, maker.training)
