"""The examples of a task's training, dev and test files, with their labels resolved."""

import logging
from dataclasses import replace
from itertools import chain

from ernie_pt.errors import InputError
from ernie_pt.tasks.embedding.passages import look_up_passages
from ernie_pt.tasks.embedding.settings import shard_folders
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.given.rows import Data, source_of
from ernie_pt.tasks.published import in_layout_of
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.source import Source

logger = logging.getLogger(__name__)


def read_training(
    entry: TaskEntry, encoding: str | None, earlier_labels: tuple[str, ...] = ()
) -> tuple[Task, list[Example], list[Reading]]:
    """Read the training files, and complete the task. `earlier_labels` hold if they cover the data's."""
    task, kind = entry.task, type_of(entry.task)
    if shard_folders(entry):
        return task, [], []
    readings = [Reading(source_of(data, encoding), task, True, needs_id=True) for data in entry.train]
    examples = list(chain.from_iterable(reading.checked() for reading in readings))
    if kind.has_classes and not task.labels:
        labels = kind.find_labels(task, examples)
        task = replace(task, labels=earlier_labels if set(labels) <= set(earlier_labels) else labels)
    task = kind.fit_settings(task, examples)
    kind.metric_names(task)  # refuses one that does not suit the labels
    kind.resolve_labels(task, examples)
    look_up_passages(entry, examples, readings, encoding)
    kind.warn_of_training_data(task, examples)
    return task, examples, readings


def read_file(
    data: str | Data | Source, task: Task, labelled: bool, encoding: str | None, needs_id: bool = False
) -> tuple[Reading, list[Example]]:
    """Read a file to predict or to score, for a task that is complete."""
    source = source_of(data, encoding)
    reading = Reading(source, in_layout_of(source, task, labelled), labelled, needs_id)
    examples = list(reading.checked())
    if labelled:
        type_of(task).resolve_labels(task, examples)
    return reading, examples


def read_test(data: Data, task: Task, encoding: str | None) -> tuple[Reading, list[Example]]:
    """Read a test file with its labels if they are usable. Those of MT-DNN's are only stand-ins."""
    if task.data_format:
        return read_file(data, task, False, encoding)
    try:
        return read_file(data, task, True, encoding)
    except InputError as error:
        found = read_file(data, task, False, encoding)
        logger.info("%s will be predicted but not scored, because of this: %s", data, error)
        return found
