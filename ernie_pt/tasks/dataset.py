"""A task's examples together with their features."""

import logging
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.labels import resolve_labels
from ernie_pt.tasks.readers import mtdnn_ids as preprocessed
from ernie_pt.tasks.readers.detect import read_examples
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import Source
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)

_FATE_OF_LONG_ROWS = {"tagging": "split", "span": "read in windows"}


@dataclass(frozen=True)
class Dataset:
    task: Task
    examples: list[Example]
    features: list[Feature]
    """In the order of their examples."""
    labelled: bool

    @property
    def fingerprint(self) -> str:
        checksum = 0
        for each in self.features:
            for array in (each.token_ids, each.type_ids, each.target, each.soft_target):
                checksum = checksum if array is None else zlib.crc32(array.data, checksum)
        return f"{len(self.features)} rows, {checksum:08x}"


def read_dataset(
    path: str | Path,
    task: Task,
    tokenizer: ErnieTokenizer,
    *,
    labelled: bool,
    encoding: str | None = None,
    needs_id: bool = False,
) -> Dataset:
    """A file to predict or to score."""
    source = Source(path, encoding)
    examples = read_examples(source, task, labelled, needs_id)
    if labelled:
        resolve_labels(task, examples)
    dataset = make_dataset(source.name, examples, FeatureMaker(task, tokenizer, training=False))
    return replace(dataset, labelled=labelled)


def make_dataset(name: str, examples: list[Example], maker: FeatureMaker) -> Dataset:
    from_texts = maker.from_texts([example for example in examples if not example.tokenised])
    features, too_long = [], 0
    for index, example in enumerate(examples):
        own = preprocessed.make_features(example, maker) if example.tokenised else next(from_texts)
        for feature in own:
            feature.example = index
        features += own
        too_long += any(feature.is_cut for feature in own)
    task = maker.task
    fate = _FATE_OF_LONG_ROWS.get(task.task_type, "truncated")
    note = f"; {too_long:,} had over {task.max_seqlen} tokens and were {fate}" if too_long else ""
    logger.info("%s: %s examples%s.", name, f"{len(examples):,}", note)
    return Dataset(task, examples, features, maker.training)
