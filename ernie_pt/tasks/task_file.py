"""Task files, ours or MT-DNN's, and the choice of a run's tasks and data sets from one."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ernie_pt.errors import InputError
from ernie_pt.tasks.embedding import settings as embedding
from ernie_pt.tasks.given.rows import Data, Rows
from ernie_pt.tasks.given.tasks import GivenTasks
from ernie_pt.tasks.labels import MAX_LABELS
from ernie_pt.tasks.readers import mtdnn_tsv
from ernie_pt.tasks.task import MASKED_WORDS, Cut, Task, TaskEntry
from ernie_pt.tasks.task_keys import training_keys, with_head_keys
from ernie_pt.tasks.types.base import TaskType
from ernie_pt.tasks.types.table import TYPES, type_of
from ernie_pt.text.yaml_file import Section
from propeller_data.options import PairTask

logger = logging.getLogger(__name__)

_KEYS = (
    *("task_type", "train", "dev", "test", "text", "label", "id", "group", "columns", "labels", "metrics"),
    *("cut", "end_included", "soft_labels", "dropout_p", "kd_loss", "adv_loss", "pair_task", "lr", "epochs"),
    *("separator", "threshold", "class_weights", "dev_ratio", "dev_seed"),
    *("data_format", "n_class", "metric_meta", "loss", "enable_san", "split_names", "encoder_type"),
)


def read_task_file(
    tasks: Path | GivenTasks,
    data_dir: Path | None = None,
    train_datasets: Sequence[str] = (),
    test_datasets: Sequence[str] = (),
) -> list[TaskEntry]:
    """Read the tasks to train, the main one first. A data set's name is `task` or `task_variant`."""
    if isinstance(tasks, GivenTasks):
        root, rows = Section.of(tasks.settings, str(tasks), "a dict of settings for each task"), tasks.rows
    else:
        root, rows = Section.read(tasks, "a task's name, with its `key: value` lines indented below it"), {}
    path, folder = root.path, data_dir or root.path.parent
    names = list(root.nodes)
    for name in names:
        _check_name(root, name)
        if [each.lower() for each in names].count(name.lower()) > 1:
            raise root.error(name, f"two tasks are called {name}, but for the letter case.")
    wanted = _by_task(train_datasets, names, f"a task of {path}", "--train_datasets")
    entries = []
    for name in wanted or names:
        section = root.section(name)
        entry = embedding.with_embedding_keys(_entry(name, section, rows), section, rows)
        splits = section.texts("split_names") or ["train", "dev", "test"]
        if entry.task.data_format:
            entry = mtdnn_tsv.with_files(entry, folder, splits)
        if wanted and wanted[name] != [name]:
            files: list[Data] = [_training_file(folder, dataset) for dataset in wanted[name]]
            entry = replace(entry, train=files)
        if entry.train:
            entries.append(entry)
        elif not entry.task.data_format:
            raise section.error("train", f"the task {name} needs `train`, the file to learn from.")
        elif wanted or (name == names[-1] and not entries):
            _training_file(folder, name)
        else:
            logger.warning("%s is left out: %s has no %s_train.json or .tsv.", name, folder, name)
    scored = [dataset.lower() for entry in entries for dataset in entry.dev | entry.test]
    if clashes := [dataset for dataset in scored if scored.count(dataset) > 1]:
        raise InputError(f"{path}: two tasks have a data set called {clashes[0]}. Rename one.")
    trained = [entry.task.name for entry in entries]
    tested = _by_task(test_datasets, trained, "a task that this run trains", "--test_datasets")
    return (
        [_tested_on(entry, tested.get(entry.task.name, []), folder) for entry in entries]
        if tested
        else entries
    )


def _check_name(section: Section, name: str) -> None:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise section.error(name, f"the name {name!r:.70} may have only letters, digits, - and _, up to 64.")


def _by_task(datasets: Sequence[str], names: list[str], kind: str, flag: str) -> dict[str, list[str]]:
    """Group the data sets by the task that each belongs to. `kind` and `flag` word the refusal."""
    found: dict[str, list[str]] = {}
    for dataset in dict.fromkeys(datasets):
        owners = [name for name in names if f"{dataset}_".startswith(f"{name}_")]
        if not owners:
            raise InputError(f"{flag} names {dataset!r}, which is not {kind}: {', '.join(names)}.")
        found.setdefault(max(owners, key=len), []).append(dataset)
    return found


def _training_file(folder: Path, dataset: str) -> Path:
    path = mtdnn_tsv.find_file(folder, f"{dataset}_train")
    if path is None:
        raise InputError(f"{folder} has no {dataset}_train.json or .tsv. Name their folder with --data_dir.")
    return path


def _tested_on(entry: TaskEntry, datasets: list[str], folder: Path) -> TaskEntry:
    """Keep only the dev and test files of `datasets`. A task's own name stands for all its variants."""
    if entry.task.data_format:
        stems = [f"{dataset}_{role}" for dataset in datasets for role in ("dev", "test")]
        entry = mtdnn_tsv.with_files(entry, folder, [stem[len(entry.task.name) + 1 :] for stem in stems])
    for dataset in datasets:
        if dataset != entry.task.name and dataset not in entry.dev | entry.test:
            raise InputError(f"--test_datasets names {dataset!r}, which has no dev or test file.")
    dev, test = (
        {name: path for name, path in files.items() if name in datasets or entry.task.name in datasets}
        for files in (entry.dev, entry.test)
    )
    return replace(entry, dev=dev, test=test)


def _entry(name: str, section: Section, rows: dict[str, Rows]) -> TaskEntry:
    section.refuse_unknown((*_KEYS, *embedding.KEYS))
    task = _task(name, section)
    kind = None if task.is_masked_words else type_of(task)
    if section.text("loss"):
        section.require_among("loss", _loss_name(section, "loss"), [kind.loss if kind else MASKED_WORDS])
    if section.texts("soft_labels") and not (kind and kind.takes_soft_labels):
        suited = [each for each in TYPES if TYPES[each].takes_soft_labels]
        raise section.error("soft_labels", f"soft labels are only for {', '.join(suited)}.")
    divergences = _divergences(section, kind) if kind else {}
    pair_task: Any = section.text("pair_task") or ("nsp" if task.data_format else "none")
    section.require_among("pair_task", pair_task, get_args(PairTask))
    return TaskEntry(
        task=task,
        train=[rows.get(each) or section.file("train", each) for each in section.texts("train")],
        dev=_named_files(section, "dev", name, rows),
        test=_named_files(section, "test", name, rows),
        soft_labels=[section.file("soft_labels", each) for each in section.texts("soft_labels")],
        dropout=section.number("dropout_p", 0, 0.99),
        pair_task=pair_task,
        rates=_rates(section),
        epochs=section.number("epochs", 1e-6, 1_000_000),
        **divergences,
        **training_keys(section, kind),
    )


def _rates(section: Section) -> tuple[float, ...]:
    """Read `lr`, which is one learning rate or a list of them."""
    try:
        rates = [float(text) for text in section.texts("lr")]
    except ValueError:
        rates = [math.nan]
    if not all(0 <= rate < math.inf for rate in rates):
        raise section.error("lr", "lr must be a learning rate such as 3e-4, or a list such as [3e-4, 1e-3].")
    return tuple(dict.fromkeys(rates))


def _divergences(section: Section, kind: TaskType) -> dict[str, Any]:
    """Read `kd_loss` and `adv_loss`. A type with no use for one ignores it, as MT-DNN's files set both."""
    uses = {"kd_loss": kind.takes_soft_labels, "adv_loss": kind.takes_smart}
    defaults = {"kd_loss": kind.kd_loss, "adv_loss": kind.adv_loss}
    return {
        key: section.require_among(key, _loss_name(section, key) or defaults[key], kind.divergences)
        for key, is_used in uses.items()
        if is_used
    }


def _task(name: str, section: Section) -> Task:
    known = [*TYPES, MASKED_WORDS]
    if not section.text("task_type"):
        raise section.error("task_type", f"the task {name} needs a task_type: {', '.join(known)}.")
    task_type = _respelt(section.text("task_type"))
    if task_type in mtdnn_tsv.LACKING_TYPES:
        raise section.error(
            "task_type",
            f"{name} has MT-DNN's type {section.text('task_type')}, for which there is no head here. "
            "Name the other tasks with --train_datasets.",
        )
    task_type = section.require_among("task_type", mtdnn_tsv.TASK_TYPES.get(task_type, task_type), known)
    data_format = _respelt(section.text("data_format"))
    if data_format:
        suited = [each for each, types in mtdnn_tsv.DATA_FORMATS.items() if task_type in types]
        section.require_among("data_format", data_format, suited)
    task = Task(name=name, task_type=task_type, data_format=data_format)
    return task if task.is_masked_words else _with_settings(task, section)


def _with_settings(task: Task, section: Section) -> Task:
    """Add the columns, labels and metrics of a task that has a head."""
    kind = type_of(task)
    usual_text = mtdnn_tsv.TEXT_COLUMNS.get(task.data_format, kind.text_columns)
    text = tuple(section.texts("text")) or usual_text
    if len(text) not in kind.text_counts:
        raise section.error(
            "text", f"text names {len(text)} columns; for {task.task_type} it is like {list(usual_text)}."
        )
    key = "metrics" if "metrics" in section.nodes else "metric_meta"
    metrics = [each.lower() for each in section.texts(key)]
    labels = _labels(section, kind, bool(task.data_format))
    label = (
        section.texts("label")[0]
        if kind.takes_label_sets and section.texts("label")
        else section.text("label")
    )
    task = replace(
        task,
        labels=labels,
        numbered_labels=bool(labels),
        metrics=tuple(section.require_among(key, metric, kind.metrics) for metric in metrics),
        text=text,
        label=label or mtdnn_tsv.LABEL_COLUMNS.get(task.data_format, kind.label_column),
        id=section.text("id"),
        group=section.text("group"),
        columns=tuple(section.texts("columns")),
        cut=section.text("cut") and section.require_among("cut", section.text("cut"), get_args(Cut)),
        end_included=section.switch("end_included"),
    )
    return with_head_keys(task, section, kind)


def _labels(section: Section, kind: TaskType, is_mtdnn: bool) -> tuple[str, ...]:
    """Read the listed labels. An MT-DNN task with only `n_class` has numbers for labels."""
    labels = section.texts("labels")
    if len(set(labels)) != len(labels) or len(labels) == 1 or "" in labels:
        raise section.error("labels", "labels must be a list of two or more different names.")
    if not kind.has_classes:
        return tuple(labels) if kind.takes_labels else ()
    count = section.number("n_class", 2, MAX_LABELS)
    if labels and count not in (None, len(labels)):
        raise section.error("n_class", f"n_class is {count:g}, but there are {len(labels)} labels.")
    return tuple(labels or (map(str, range(int(count))) if count and is_mtdnn else ()))


def _named_files(section: Section, key: str, task: str, rows: dict[str, Rows]) -> dict[str, Data]:
    """Read one file, or a mapping of variants to files, by data set name."""

    def data(owner: Section, key: str) -> Data:
        return rows.get(owner.text(key)) or owner.file(key, owner.text(key))

    if not section.is_section(key):
        return {task: data(section, key)} if section.text(key) else {}
    variants = section.section(key)
    for name in variants.nodes:
        _check_name(variants, name)
    return {f"{task}_{name}": data(variants, name) for name in variants.nodes}


def _loss_name(section: Section, key: str) -> str:
    return section.text(key).lower().removesuffix("criterion")


def _respelt(name: str) -> str:
    """Lower the case, and mend MT-DNN's misspelling of "sequence"."""
    return name.lower().replace("seqence", "sequence")
