"""The data sets of a fine-tuning run. All are read at the start, so that a fault shows before training."""

import logging
from dataclasses import dataclass, replace

from ernie_pt.errors import InputError
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.tasks.dataset import Dataset, held_out_dataset, make_dataset, make_features, read_dataset
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.showing import log_reading
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.training import soft_labels
from ernie_pt.tasks.training.splits import read_test, read_training
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import listing
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskData:
    """One task's data sets. `dev` and `test` are by data set name."""

    entry: TaskEntry
    """The task file's entry, completed with the labels and settings that the data gave."""
    train: Dataset
    dev: dict[str, Dataset]
    test: dict[str, Dataset]


def load_task(
    entry: TaskEntry, tokenizer: ErnieTokenizer, options: FinetuneOptions, earlier: TaskHead | None
) -> TaskData:
    """Read a task's files. The labels of `earlier`, the model's own head, hold if they cover the data's."""
    kind = type_of(entry.task)
    kept = earlier.labels if earlier and earlier.task_type == entry.task.task_type else ()
    task, examples, readings = read_training(entry, options.encoding, kept)
    if kind.has_classes and not entry.task.labels:
        logger.info("The labels of %s: %s.", task.name, listing(task.labels))
    name, maker = ", ".join(each.name for each in readings), FeatureMaker(task, tokenizer, training=True)
    train = make_dataset(name, examples, maker)
    if not train.features:
        raise InputError(f"{name} has no words to train on.")
    first = 0
    for reading in readings:
        log_reading(reading, examples[first], next(make_features([examples[first]], maker), None), maker)
        first += reading.count
    task = kind.fit_decoding(task, train.features, may_change=options.max_answer_len is None)
    train = replace(train, task=task)
    if entry.soft_labels:
        soft_labels.add_from_teachers(train, entry.soft_labels)
    elif options.mkd_opt and kind.takes_soft_labels:
        soft_labels.add_from_rows(train)
    dev = {
        name: read_dataset(path, task, tokenizer, labelled=True, encoding=options.encoding)
        for name, path in entry.dev.items()
    }
    test = {
        name: held_out_dataset(*read_test(data, task, options.encoding), task, tokenizer)
        for name, data in entry.test.items()
    }
    return TaskData(replace(entry, task=task), train, dev, test)
