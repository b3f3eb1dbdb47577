"""Reads the files of a task file as fine-tuning would, and says what they hold."""

import logging
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from ernie_pt.tasks.dataset import make_features
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.given.tasks import file_or_tasks
from ernie_pt.tasks.readers.detect import Reading
from ernie_pt.tasks.showing import show_example
from ernie_pt.tasks.task import Task, TaskEntry
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.training.splits import read_file, read_test, read_training
from ernie_pt.tasks.types.table import type_of
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

if TYPE_CHECKING:
    from ernie_pt.jobs.inspect.job import InspectOptions

logger = logging.getLogger(__name__)


def inspect_tasks(options: "InspectOptions") -> dict[str, Any]:
    """Describe each file of each labelled task, as plain JSON."""
    tokenizer = ErnieTokenizer.from_pretrained(options.vocab) if options.vocab else None
    tasks = {}
    for entry in read_task_file(file_or_tasks(options.data), options.data_dir):
        if entry.task.is_masked_words:
            logger.info("%s is left out, as masked words have no labels.", entry.task.name)
        else:
            tasks[entry.task.name] = _task(entry.with_lengths(options.max_seqlen, None), tokenizer, options)
    if tokenizer is None:
        logger.info("Give the model as --vocab to see tokens.")
    return {"tasks": tasks}


def _task(entry: TaskEntry, tokenizer: ErnieTokenizer | None, options: "InspectOptions") -> dict[str, Any]:
    task, train, readings = read_training(entry, options.encoding)
    files, first = [], 0
    for reading in readings:
        files.append(_file("train", task, reading, train[first : first + reading.count], tokenizer, options))
        first += reading.count
    for data in entry.dev.values():
        files.append(_file("dev", task, *read_file(data, task, True, options.encoding), tokenizer, options))
    for data in entry.test.values():
        files.append(_file("test", task, *read_test(data, task, options.encoding), tokenizer, options))
    return {"task_type": task.task_type, "labels": list(task.labels), "cut": task.cut or None, "files": files}


def _file(
    split: str,
    task: Task,
    reading: Reading,
    examples: list[Example],
    tokenizer: ErnieTokenizer | None,
    options: "InspectOptions",
) -> dict[str, Any]:
    shown: dict[int, Feature] = {}
    lengths, too_long = [sum(map(len, example.texts)) for example in examples], None
    if tokenizer:
        lengths, too_long = [0] * len(examples), 0
        features = make_features(examples, FeatureMaker(task, tokenizer, training=split == "train"))
        for index, group in groupby(features, key=lambda feature: feature.example):
            own = list(group)
            lengths[index] = sum(len(feature.token_ids) for feature in own)
            too_long += any(feature.is_cut for feature in own)
            if index < options.examples:
                shown[index] = own[0]
    median, high, longest = np.percentile(lengths, [50, 95, 100], method="higher").tolist()
    labels = type_of(task).count_labels(task, examples).most_common() if reading.labelled else []
    return {
        "split": split,
        "name": reading.name,
        "layout": reading.layout,
        "columns": reading.columns,
        "count": len(examples),
        "labels": dict(labels),
        "lengths": {
            "unit": "tokens" if tokenizer else "characters",
            "median": median,
            "p95": high,
            "longest": longest,
            "over_max_seqlen": too_long,
        },
        "examples": [
            show_example(task, reading, example, shown.get(index), tokenizer)
            for index, example in enumerate(examples[: options.examples])
        ],
    }
