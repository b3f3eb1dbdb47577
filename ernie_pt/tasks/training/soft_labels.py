"""Soft labels: teachers' predictions, joined to the training rows by id."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.features import Feature
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.formats.json_records import read_json_records
from ernie_pt.text.source import Record, Source, listing


def add_from_teachers(dataset: Dataset, files: Sequence[Path]) -> None:
    """Set each soft target to the mean over the files, which `ernie-pt predict` or MT-DNN wrote."""
    places: dict[str, str] = {}
    for example in dataset.examples:
        if places.setdefault(str(example.id), example.place) != example.place:
            raise InputError(
                f"{example.place} has the id {example.id!r:.40}, as has {places[str(example.id)]}. "
                "Soft labels need a column of distinct ids: name it with `id`."
            )
    teachers = [(path, _read_teacher(path, dataset.task)) for path in files]

    def mean_of_teachers(feature: Feature) -> NDArray[np.float32]:
        example, targets = dataset.examples[feature.example], []
        for path, scores in teachers:
            if str(example.id) not in scores:
                raise InputError(
                    f"{path} has no score for the id {example.id!r:.40} of {example.place}. "
                    "Run the teacher's ernie-pt predict on the training file."
                )
            targets.append(_soft_target(*scores[str(example.id)], dataset.task, len(feature.reads)))
        return np.mean(targets, axis=0, dtype=np.float32)

    dataset.features.set_soft_targets(map(mean_of_teachers, dataset.features))


def add_from_rows(dataset: Dataset) -> None:
    """Set the soft targets from the `softlabel` of preprocessed rows, if any has one."""
    if not any("softlabel" in line for example in dataset.examples for line in example.tokenised):
        return

    def of_row(feature: Feature) -> NDArray[np.float32]:
        example = dataset.examples[feature.example]
        if not example.tokenised or "softlabel" not in example.tokenised[0]:
            raise InputError(f"{example.place} has no softlabel, though other rows have one.")
        values = example.tokenised[0]["softlabel"]
        return _soft_target(values, example.place, dataset.task, len(feature.reads))

    dataset.features.set_soft_targets(map(of_row, dataset.features))


def _read_teacher(path: Path, task: Task) -> dict[str, tuple[Any, str]]:
    """Read a teacher's scores, and their place in its file, by id."""
    records = read_json_records(Source(path))
    if len(records) == 1 and "uids" in records[0]:
        return _from_score_file(records[0])
    return {str(record["id"]): (_scores(record, task), record.place) for record in records}


def _scores(record: Record, task: Task) -> Any:
    scores = record[type_of(task).teacher_key]
    if not isinstance(scores, dict):
        return scores
    if set(scores) != set(task.labels):
        raise InputError(
            f"{record.place}: the teacher's labels are {listing(list(scores))}, "
            f"but those of {task.name} are {listing(task.labels)}."
        )
    return [scores[label] for label in task.labels]


def _from_score_file(record: Record) -> dict[str, tuple[Any, str]]:
    uids, scores = record["uids"], record["scores"]
    if not (isinstance(uids, list) and isinstance(scores, list) and uids and len(scores) % len(uids) == 0):
        raise InputError(f"{record.place}: scores must be a flat list with as many values for each of uids.")
    width = len(scores) // len(uids)
    return {str(uid): (scores[n * width : (n + 1) * width], record.place) for n, uid in enumerate(uids)}


def _soft_target(values: Any, place: str, task: Task, reads: int) -> NDArray[np.float32]:
    kind = type_of(task)
    count = reads * len(kind.output_names(task.labels))
    return kind.soft_target(values if isinstance(values, list) else [values], count, place)
