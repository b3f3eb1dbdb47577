"""The data sets of a fine-tuning run. All are read at the start, so that a fault shows before training."""

import logging
from dataclasses import dataclass, replace

from ernie_pt.errors import InputError
from ernie_pt.jobs.finetune.embedding import open_spans
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.tasks.dataset import Dataset, held_out_dataset, make_dataset, make_features, read_dataset
from ernie_pt.tasks.embedding.passages import Passages
from ernie_pt.tasks.embedding.search import ready_to_score
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.labels import LabelNames
from ernie_pt.tasks.packed import PackedFeatures
from ernie_pt.tasks.showing import log_reading
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.training import soft_labels
from ernie_pt.tasks.training.dev_split import split_off_dev
from ernie_pt.tasks.training.splits import read_test, read_training
from ernie_pt.tasks.training.stream import SideTask
from ernie_pt.tasks.types.table import gives_vectors, type_of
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
    spans: SideTask | None = None
    """The stream of an embedding task that trains on shards. Its `train` is empty."""


def load_task(
    entry: TaskEntry, tokenizer: ErnieTokenizer, options: FinetuneOptions, earlier: TaskHead | None
) -> TaskData:
    """Read a task's files. The labels of `earlier`, the model's own head, hold if they cover the data's."""
    kind = type_of(entry.task)
    kept = earlier.labels if earlier and earlier.task_type == entry.task.task_type else ()
    task, examples, readings = read_training(entry, options.encoding, kept)
    if kind.has_classes and not entry.task.labels:
        logger.info("The labels of %s: %s.", task.name, listing(task.labels))
    if task.san_turns:
        task = replace(task, san_turns=options.answer_num_turn, san_last_turn=not options.answer_mem_type)
    held_out: list[Example] = []
    kept_examples = examples
    if entry.dev_ratio:
        kept_examples, held_out = split_off_dev(task, examples, entry.dev_ratio, entry.dev_seed)
    name, maker = ", ".join(each.name for each in readings), FeatureMaker(task, tokenizer, training=True)
    spans = open_spans(entry, tokenizer, options)
    train = Dataset(task, [], PackedFeatures(), True) if spans else make_dataset(name, kept_examples, maker)
    if not train.features and not spans:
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
    if held_out:
        own = make_dataset(f"Set aside from {name}", held_out, FeatureMaker(task, tokenizer, training=False))
        dev = {task.name: replace(own, labelled=True)}
    test = {
        name: held_out_dataset(*read_test(data, task, options.encoding), task, tokenizer)
        for name, data in entry.test.items()
    }
    entry = replace(entry, task=task, class_weights=_class_weights(entry, train))
    data = TaskData(entry, train, dev, test, spans)
    return _with_searches(data, tokenizer, options) if gives_vectors(task) else data


def _with_searches(data: TaskData, tokenizer: ErnieTokenizer, options: FinetuneOptions) -> TaskData:
    """Have an embedding task's held-out queries search its passages. The first dev file names its metric."""
    entry, train = data.entry, data.train
    passages = Passages.read(entry.passages, entry.task, options.encoding) if entry.passages else None
    dev, test = (
        {name: ready_to_score(dataset, passages, tokenizer) for name, dataset in files.items()}
        for files in (data.dev, data.test)
    )
    main = next(iter(dev.values()), train).metric_names[0]
    return replace(data, train=replace(train, task=replace(train.task, metrics=(main,))), dev=dev, test=test)


def _class_weights(entry: TaskEntry, train: Dataset) -> dict[str, float] | None:
    """Give every label its weight, in the order of the head's outputs, if the task sets any."""
    task, given = train.task, entry.class_weights
    if not given:
        return None
    if given == "balanced":
        return dict(zip(task.labels, type_of(task).balanced_weights(task, train.examples), strict=True))
    names, place = LabelNames(task), f"The class_weights of {task.name}"
    return dict.fromkeys(task.labels, 1.0) | {names.find(name, place): each for name, each in given.items()}
