"""The data sets of a fine-tuning run. All are read at the start, so that a fault shows before training."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.tasks import soft_labels
from ernie_pt.tasks.dataset import Dataset, make_dataset, read_dataset
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.readers.detect import read_examples
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Source, listing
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
    task, sources = entry.task, [Source(path, options.encoding) for path in entry.train]
    examples = [example for source in sources for example in read_examples(source, task, True, needs_id=True)]
    kind = type_of(task)
    if kind.has_classes and not task.labels:
        labels = kind.find_labels(task, examples)
        is_covered = earlier and earlier.task_type == task.task_type and set(labels) <= set(earlier.labels)
        task = replace(task, labels=earlier.labels if earlier and is_covered else labels)
        logger.info("The labels of %s: %s.", task.name, listing(task.labels))
    task = kind.fit_settings(task, examples)
    kind.metric_names(task)  # refuses one that does not suit the labels
    kind.resolve_labels(task, examples)
    name = ", ".join(source.name for source in sources)
    train = make_dataset(name, examples, FeatureMaker(task, tokenizer, training=True))
    if not train.features:
        raise InputError(f"{name} has no words to train on.")
    if entry.soft_labels:
        soft_labels.add_from_teachers(train, entry.soft_labels)
    elif options.mkd_opt and kind.takes_soft_labels:
        soft_labels.add_from_rows(train)
    dev = {
        name: read_dataset(path, task, tokenizer, labelled=True, encoding=options.encoding)
        for name, path in entry.dev.items()
    }
    test = {name: _test_set(path, task, tokenizer, options.encoding) for name, path in entry.test.items()}
    return TaskData(replace(entry, task=task), train, dev, test)


def _test_set(path: Path, task: Task, tokenizer: ErnieTokenizer, encoding: str | None) -> Dataset:
    """Read a test file with its labels if they are usable. Those of MT-DNN's are only stand-ins."""
    if not task.data_format:
        try:
            return read_dataset(path, task, tokenizer, labelled=True, encoding=encoding)
        except InputError as error:
            dataset = read_dataset(path, task, tokenizer, labelled=False, encoding=encoding)
            logger.info("%s will be predicted but not scored, because of this: %s", path, error)
            return dataset
    return read_dataset(path, task, tokenizer, labelled=False, encoding=encoding)
