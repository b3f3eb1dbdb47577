"""MT-DNN's data: where its files are, and its raw TSV rows, which have no header."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.given.rows import Data
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.tasks.task import MASKED_WORDS, TaskEntry
from ernie_pt.text.formats.tables import read_rows
from ernie_pt.text.source import Header
from ernie_pt.text.values import as_list, as_text

TASK_TYPES = {
    "sequencelabeling": "tagging",
    "masklm": MASKED_WORDS,
    **dict.fromkeys(("spanyn", "spanclassification", "spanclassificationyn"), "span"),
}
"""Our names for the task types that MT-DNN calls otherwise."""
LACKING_TYPES = (
    *("spansequencelabeling", "sequencegeneration", "sequencegenerationmrc", "encsequencegeneration"),
    "clozechoice",
)
"""MT-DNN's task types that have no head here."""
DATA_FORMATS = {
    "premiseonly": ("classification", "regression"),
    "premiseandonehypothesis": ("classification", "regression"),
    "premiseandmultihypothesis": ("ranking",),
    "sequence": ("tagging",),
    "mrc": ("span",),
    "clue_span": ("span",),
    "mlm": (MASKED_WORDS,),
}
"""The values of `data_format`, with the task types that each suits."""
TEXT_COLUMNS = {"premiseandonehypothesis": ("text_a", "text_b")}
"""The default of a task's `text`, where its data format does not have the task type's."""
LABEL_COLUMNS = {"clue_span": "answer"}
"""Likewise for its `label`."""
_WIDTHS = {
    "premiseonly": 3,
    "premiseandonehypothesis": 4,
    "premiseandmultihypothesis": 6,
    "sequence": 3,
    "mrc": 4,
    "clue_span": 4,
}


def find_file(folder: Path, stem: str) -> Path | None:
    """Find the preprocessed file of this name, or else the raw one."""
    paths = [folder / f"{stem}{suffix}" for suffix in (".json", ".tsv", ".jsonl")]
    return next((path for path in paths if path.is_file()), None)


def with_files(entry: TaskEntry, folder: Path, splits: list[str]) -> TaskEntry:
    """Add the files of splits such as `train` and `easy_dev`. One that is missing is skipped."""
    found: dict[str, dict[str, Data]] = {"train": {}, "dev": dict(entry.dev), "test": dict(entry.test)}
    for split in splits:
        stem = f"{entry.task.name}_{split}"
        dataset, _, role = stem.rpartition("_")
        if role in found and (path := find_file(folder, stem)):
            found[role].setdefault(dataset, path)
    train = entry.train or list(found["train"].values())
    return replace(entry, train=train, dev=found["dev"], test=found["test"])


def matches(file: DataFile) -> bool:
    """Tell whether the task has a `data_format`, and the file cannot be bare texts or CoNLL."""
    may_be_conll = file.is_for_tagging and file.source.suffix != ".tsv"
    if not file.task.data_format or file.may_be_plain or may_be_conll:
        return False
    return file.labelled or any(len(row) > len(file.task.text) for row in file.first_rows)


def read(file: DataFile) -> Iterator[Example]:
    """Read the rows in the layout that the task's `data_format` names. Those to predict may lack labels."""
    source, task, labelled = file.source, file.task, file.labelled
    width, file.layout = _WIDTHS.get(task.data_format, 3), "MT-DNN's raw rows"
    lacks_labels = not labelled and all(len(row) == width - 1 for row in file.first_rows)
    for number, cells in read_rows(source, Header([""] * (width - lacks_labels), "\t", 0)):
        if lacks_labels:
            cells.insert(1, "")
        place, is_ranking = source.place(number), task.task_type == "ranking"
        while len(cells) > width and not cells[-1]:
            cells.pop()
        found = len(cells) if any(cells[2:]) else min(len(cells), 2)
        if found < width or (found > width and not is_ranking):
            raise InputError(
                f"{place}: expected {'at least ' * is_ranking}{width} columns, but found {found}. "
                "Fill in what is missing, or look for a stray tab or line break."
            )
        example = _example(cells, place, task.task_type, labelled)
        example.label = example.label if labelled else None
        yield example


def _example(cells: list[str], place: str, task_type: str, labelled: bool) -> Example:
    uid, label, *texts = cells
    if task_type == "ranking":
        ids, relevances = ([part.strip() for part in cell.split(",")] for cell in cells[1:3])
        if len(ids) != len(cells) - 4:
            raise InputError(f"{place}: there are {len(ids)} candidate ids for {len(cells) - 4} candidates.")
        return Example(uid, place, cells[3:], relevances, list(ids))
    if task_type == "tagging":
        return Example(uid, place, _strings(texts[0], place), _strings(label, place) if labelled else None)
    if task_type == "span":
        return Example(uid, place, texts[::-1], _answers(label, place) if labelled else None)
    return Example(uid, place, texts, label)


def _strings(cell: str, place: str) -> list[str]:
    items = as_list(cell, place)
    if items is None:
        raise InputError(f'{place}: expected a plain list such as ["Ann", "sings"], not {cell!r:.60}.')
    return [as_text(item, place) for item in items]


def _answers(cell: str, place: str) -> list[tuple[str, int | None]]:
    parts = cell.split(":::", 3)
    if len(parts) != 4 or parts[2] not in ("0", "1"):
        raise InputError(f"{place}: expected a label such as 0:::3:::0:::Ann, not {cell!r:.60}.")
    start, _, unanswerable, text = parts
    return (
        [] if unanswerable == "1" else [(text, int(start) if start.isdecimal() and len(start) < 10 else None)]
    )
