"""MT-DNN's preprocessed JSON lines, which hold token ids in place of text."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example, ExampleId, as_id
from ernie_pt.tasks.features import Feature, FeatureMaker, Pair
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.rows import RowType
from ernie_pt.tasks.types.span import make_window
from ernie_pt.tasks.types.table import type_of
from ernie_pt.tasks.types.tagging import MARKER_TAGS, has_markers, tagged_rows
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_text


def matches(file: DataFile) -> bool:
    """Tell whether the first record has a list of token ids."""
    records = file.first_records
    return bool(records and "token_id" in records[0] and isinstance(records[0]["token_id"], list))


def read(file: DataFile) -> Iterator[Example]:
    """Read the ids and labels of the examples. Their tokens stay in `tokenised`, for `make_features`."""
    records, task, labelled = file.open_records() or iter(()), file.task, file.labelled
    file.layout = "MT-DNN's preprocessed rows"
    if task.task_type == "span":  # one line for each window
        return (_question(list(lines), labelled) for _, lines in groupby(records, key=_uid))
    return (_example(record, task, labelled) for record in records)


def _example(record: Record, task: Task, labelled: bool) -> Example:
    example = Example(_uid(record), record.place, [], tokenised=[record])
    if task.task_type == "ranking":
        example.candidate_ids = [as_text(each, record.place) for each in _list(record, "ruid")]
        example.label = _list(record, "olabel") if labelled else None
    elif task.task_type == "tagging":
        tags = _tags(record, task)
        words = [tag for tag in tags[1:-1] if tag != MARKER_TAGS[0]]
        example.texts, example.label = [""] * len(words), words if labelled else None
    elif labelled and task.task_type == "classification":
        example.label = _label_name(record["label"], record, task)
    elif labelled:
        example.label = _row_type(record, task).read_label(record["label"], record.place)
    return example


def make_features(example: Example, maker: FeatureMaker) -> list[Feature]:
    """Make an example's features from its stored ids, laid out anew for the task's row length."""
    task, record = maker.task, example.tokenised[0]
    if task.task_type == "span":
        return [_window(line, maker) for line in example.tokenised]
    if task.task_type == "tagging":
        return _tagged_rows(example, record, maker)
    rows = [(record["token_id"], record["type_id"])]
    if task.task_type == "ranking":
        ids, types = _list(record, "token_id"), _list(record, "type_id")
        if not len(ids) == len(types) == len(example.candidate_ids) > 0:
            raise InputError(f"{record.place}: token_id, type_id and ruid need one entry for each candidate.")
        rows = list(zip(ids, types, strict=True))
    return [_row_type(record, task).from_pairs(example, [_pair(*row, record, maker) for row in rows], maker)]


def _row_type(record: Record, task: Task) -> RowType:
    kind = type_of(task)
    if not isinstance(kind, RowType):
        raise InputError(f"{record.place}: a {task.task_type} task cannot read token ids. Give it text.")
    return kind


def _tagged_rows(example: Example, record: Record, maker: FeatureMaker) -> list[Feature]:
    ids, _ = _pair(record["token_id"], record["type_id"], record, maker)
    tags = _tags(record, maker.task)[1:-1]
    if len(tags) != len(ids):
        raise InputError(f"{record.place}: label needs one entry for each of token_id.")
    starts = [index for index, tag in enumerate(tags) if tag != MARKER_TAGS[0]]
    pieces = [ids[start:end] for start, end in pairwise([*starts, len(tags)])]
    example.texts = [maker.tokenizer.decode(word) for word in pieces]
    return tagged_rows(example, pieces, maker)


def _uid(record: Record) -> ExampleId:
    return as_id(record["uid"], record.place)


def _list(record: Record, name: str) -> list[Any]:
    if not isinstance(record[name], list):
        raise InputError(f"{record.place}: {name} must be a list.")
    return record[name]


def _label_name(position: Any, record: Record, task: Task) -> str:
    if not task.labels:
        return as_text(position, record.place)
    if type(position) is not int or not 0 <= position < len(task.labels):
        raise InputError(
            f"{record.place}: the label is {position!r:.40}, but {task.name} has labels 0 to "
            f"{len(task.labels) - 1}."
        )
    return task.labels[position]


def _tags(record: Record, task: Task) -> list[str]:
    if not has_markers(task):
        raise InputError(f"{record.place}: these rows need X, CLS and SEP among the task's `labels`.")
    return [_label_name(position, record, task) for position in _list(record, "label")]


def _pair(ids: Any, types: Any, record: Record, maker: FeatureMaker) -> Pair:
    """Check that a row's ids are this vocabulary's, and return its segments without special tokens."""
    tokenizer = maker.tokenizer
    if not (isinstance(ids, list) and isinstance(types, list) and len(ids) == len(types) >= 2):
        raise InputError(f"{record.place}: token_id and type_id must be lists of the same length.")
    remedy = "Preprocess the data with this model's vocabulary, or give the raw TSV."
    for value in ids:
        if type(value) is not int or not 0 <= value < len(tokenizer):
            raise InputError(
                f"{record.place}: it has the id {value!r:.20}, but the vocabulary has {len(tokenizer)} "
                f"entries. {remedy}"
            )
    end = len(ids) - next((n for n, value in enumerate(reversed(ids)) if value != tokenizer.pad_id), 0)
    middle = types.index(1) if 1 in types[:end] else end
    if (ids[0], ids[middle - 1], ids[end - 1]) != (tokenizer.cls_id, tokenizer.sep_id, tokenizer.sep_id):
        raise InputError(
            f"{record.place}: a row must start with the id {tokenizer.cls_id} and end each segment with "
            f"{tokenizer.sep_id}. {remedy}"
        )
    return ids[1 : middle - 1], ids[middle : end - 1]


def _question(lines: list[Record], labelled: bool) -> Example:
    first = lines[0]
    example = Example(_uid(first), first.place, ["", as_text(first["doc"], first.place)], tokenised=lines)
    if labelled:
        answers = [as_text(answer, first.place) for answer in _list(first, "answer")]
        example.label = [(answer, None) for answer in answers if answer.strip()]
    return example


def _window(record: Record, maker: FeatureMaker) -> Feature:
    question, passage = _pair(record["token_id"], record["type_id"], record, maker)
    first = len(question) + 2  # the passage's position in the file's row, which has BERT's layout
    room = maker.room(pair=True)
    question = question[: max(room - len(passage), room // 2)]
    kept = passage[: room - len(question)]
    words = [
        match.span() for match in re.finditer(r"[^ \t\r\n\u202f]+", as_text(record["doc"], record.place))
    ]
    try:
        offsets = [words[record["token_to_orig_map"][str(first + index)]] for index in range(len(kept))]
        ends = [record[name] - first for name in ("start_position", "end_position") if maker.training]
    except (KeyError, IndexError, TypeError):
        raise InputError(
            f"{record.place}: token_to_orig_map must give a word of doc for each token of the passage, "
            "and the positions must be numbers."
        ) from None
    answer = (int(ends[0]), int(ends[1])) if ends else None
    feature = make_window((question, kept), np.array(offsets, np.int32).reshape(-1, 2), answer, maker)
    feature.is_cut = len(kept) < len(passage)
    return feature
