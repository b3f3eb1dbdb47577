"""Reads a task file, ours or MT-DNN's, and picks the tasks and data sets of a run."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ernie_pt.errors import InputError
from ernie_pt.tasks.labels import MAX_LABELS
from ernie_pt.tasks.readers import mtdnn_tsv as mtdnn
from ernie_pt.tasks.scores import METRICS
from ernie_pt.tasks.task import DIVERGENCES, ROW_TYPES, Task, TaskEntry
from ernie_pt.text.yaml_file import Section
from propeller_data.options import PairTask

logger = logging.getLogger(__name__)

_KEYS = (
    *("task_type", "train", "dev", "test", "text", "label", "id", "group", "columns", "labels", "metrics"),
    *("soft_labels", "dropout_p", "kd_loss", "adv_loss", "pair_task"),
    *("data_format", "n_class", "metric_meta", "loss", "enable_san", "split_names", "encoder_type"),
)
_LOSSES = {
    "classification": "ce",
    "regression": "mse",
    "ranking": "rankce",
    "tagging": "seqce",
    "span": "spance",
    "mlm": "mlm",
}
_MTDNN_TYPES = {"sequencelabeling": "tagging", "masklm": "mlm"}
_COLUMNS = {
    "ranking": (("query", "candidate"), "label"),
    "tagging": (("tokens",), "tags"),
    "span": (("question", "context"), "answers"),
}


def read_task_file(
    path: Path,
    data_dir: Path | None = None,
    train_datasets: Sequence[str] = (),
    test_datasets: Sequence[str] = (),
) -> list[TaskEntry]:
    """The tasks to train, the main one first. A data set's name is `task` or `task_variant`."""
    root, folder = Section.read(path), data_dir or path.parent
    names = list(root.nodes)
    for name in names:
        _check_name(root, name)
        if [each.lower() for each in names].count(name.lower()) > 1:
            raise root.error(name, f"two tasks are called {name}, but for the letter case.")
    wanted = _by_task(train_datasets, names, f"a task of {path}", "--train_datasets")
    entries = []
    for name in wanted or names:
        section = root.section(name)
        entry = _entry(name, section)
        splits = section.texts("split_names") or ["train", "dev", "test"]
        if entry.task.data_format:
            entry = mtdnn.with_files(entry, folder, splits)
        if wanted and wanted[name] != [name]:
            files = [_training_file(folder, dataset) for dataset in wanted[name]]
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
    found: dict[str, list[str]] = {}
    for dataset in dict.fromkeys(datasets):
        owners = [name for name in names if f"{dataset}_".startswith(f"{name}_")]
        if not owners:
            raise InputError(f"{flag} names {dataset!r}, which is not {kind}: {', '.join(names)}.")
        found.setdefault(max(owners, key=len), []).append(dataset)
    return found


def _training_file(folder: Path, dataset: str) -> Path:
    path = mtdnn.find_file(folder, f"{dataset}_train")
    if path is None:
        raise InputError(f"{folder} has no {dataset}_train.json or .tsv. Name their folder with --data_dir.")
    return path


def _tested_on(entry: TaskEntry, datasets: list[str], folder: Path) -> TaskEntry:
    """A task's own name stands for all its variants."""
    if entry.task.data_format:
        stems = [f"{dataset}_{role}" for dataset in datasets for role in ("dev", "test")]
        entry = mtdnn.with_files(entry, folder, [stem[len(entry.task.name) + 1 :] for stem in stems])
    for dataset in datasets:
        if dataset != entry.task.name and dataset not in entry.dev | entry.test:
            raise InputError(f"--test_datasets names {dataset!r}, which has no dev or test file.")
    dev, test = (
        {name: path for name, path in files.items() if name in datasets or entry.task.name in datasets}
        for files in (entry.dev, entry.test)
    )
    return replace(entry, dev=dev, test=test)


def _entry(name: str, section: Section) -> TaskEntry:
    section.refuse_unknown(_KEYS)
    if section.text("enable_san").lower() not in ("", "false", "no", "off", "0"):
        raise section.error(
            "enable_san", "enable_san is not supported: there is no SAN head. Set it to false."
        )
    task = _task(name, section)
    if section.text("loss"):
        section.require_among("loss", _loss_name(section, "loss"), [_LOSSES[task.task_type]])
    if section.texts("soft_labels") and task.task_type not in ROW_TYPES:
        raise section.error("soft_labels", f"soft labels are only for {', '.join(ROW_TYPES)}.")
    known, kd_loss, adv_loss = DIVERGENCES, "kl", "symkl"
    if task.task_type == "regression":
        known, kd_loss, adv_loss = ("mse",), "mse", "mse"  # type: ignore[assignment]
    if task.task_type in ROW_TYPES:
        kd_loss = section.require_among("kd_loss", _loss_name(section, "kd_loss") or kd_loss, known)
        adv_loss = section.require_among("adv_loss", _loss_name(section, "adv_loss") or adv_loss, known)
    pair_task: Any = section.text("pair_task") or ("nsp" if task.data_format else "none")
    section.require_among("pair_task", pair_task, get_args(PairTask))
    return TaskEntry(
        task=task,
        train=[section.file("train", each) for each in section.texts("train")],
        dev=_named_files(section, "dev", name),
        test=_named_files(section, "test", name),
        soft_labels=[section.file("soft_labels", each) for each in section.texts("soft_labels")],
        dropout=section.number("dropout_p", 0, 0.99),
        kd_loss=kd_loss,
        adv_loss=adv_loss,
        pair_task=pair_task,
    )


def _task(name: str, section: Section) -> Task:
    if not section.text("task_type"):
        raise section.error("task_type", f"the task {name} needs a task_type: {', '.join(_LOSSES)}.")
    task_type = _respelt(section.text("task_type"))
    task_type = section.require_among("task_type", _MTDNN_TYPES.get(task_type, task_type), _LOSSES)
    data_format = _respelt(section.text("data_format"))
    if data_format:
        suited = [each for each, types in mtdnn.DATA_FORMATS.items() if task_type in types]
        section.require_among("data_format", data_format, suited)
    one_or_two = ("text_a", "text_b") if data_format == "premiseandonehypothesis" else ("text",)
    usual_text, usual_label = _COLUMNS.get(task_type, (one_or_two, "label"))
    text = tuple(section.texts("text")) or usual_text
    if len(text) not in ((len(usual_text),) if task_type in _COLUMNS else (1, 2)):
        raise section.error(
            "text", f"text names {len(text)} columns; for {task_type} it is like {list(usual_text)}."
        )
    key = "metrics" if "metrics" in section.nodes else "metric_meta"
    metrics = [] if task_type == "mlm" else [each.lower() for each in section.texts(key)]
    labels = _labels(section, task_type, bool(data_format))
    return Task(
        name=name,
        task_type=task_type,
        labels=labels,
        numbered_labels=bool(labels),
        metrics=tuple(section.require_among(key, metric, METRICS[task_type]) for metric in metrics),
        text=text,
        label=section.text("label") or usual_label,
        id=section.text("id"),
        group=section.text("group"),
        columns=tuple(section.texts("columns")),
        data_format=data_format,
    )


def _labels(section: Section, task_type: str, is_mtdnn: bool) -> tuple[str, ...]:
    labels = section.texts("labels")
    if len(set(labels)) != len(labels) or len(labels) == 1 or "" in labels:
        raise section.error("labels", "labels must be a list of two or more different names.")
    if task_type not in ("classification", "tagging"):
        return tuple(labels) if task_type == "ranking" else ()
    count = section.number("n_class", 2, MAX_LABELS)
    if labels and count not in (None, len(labels)):
        raise section.error("n_class", f"n_class is {count:g}, but there are {len(labels)} labels.")
    return tuple(labels or (map(str, range(int(count))) if count and is_mtdnn else ()))


def _named_files(section: Section, key: str, task: str) -> dict[str, Path]:
    if not section.is_section(key):
        return {task: section.file(key, section.text(key))} if section.text(key) else {}
    variants = section.section(key)
    for name in variants.nodes:
        _check_name(variants, name)
    return {f"{task}_{name}": variants.file(name, variants.text(name)) for name in variants.nodes}


def _loss_name(section: Section, key: str) -> str:
    return section.text(key).lower().removesuffix("criterion")


def _respelt(name: str) -> str:
    return name.lower().replace("seqence", "sequence")
