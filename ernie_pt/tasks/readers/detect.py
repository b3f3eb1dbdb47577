"""Reads a task's examples from a file of any kind."""

import logging
import re
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers import conll
from ernie_pt.tasks.readers import mtdnn_ids as preprocessed
from ernie_pt.tasks.readers import mtdnn_tsv as mtdnn
from ernie_pt.tasks.task import Task
from ernie_pt.text import tables
from ernie_pt.text.characters import CHINESE
from ernie_pt.text.json_records import is_json, read_json_records
from ernie_pt.text.source import Record, Source, column_key, listing
from ernie_pt.text.values import as_list, as_text

logger = logging.getLogger(__name__)

_ID_COLUMNS = ("id", "uid", "idx", "index", "guid")
_WORD = re.compile(rf"[{CHINESE}]|(?:[^\W_{CHINESE}]|[\u0300-\u036f])+|\S")


def read_examples(source: Source, task: Task, labelled: bool, needs_id: bool = False) -> list[Example]:
    """In the file's order, with labels as the file spells them."""
    wanted = [*task.text, task.group, task.label if labelled else "", task.id if needs_id else ""]
    examples = _read(source, task, labelled, [name for name in wanted if name])
    if not examples:
        raise InputError(f"{source.name} has no examples.")
    if labelled and task.task_type != "tagging":  # public data sets have a few, so they are not refused
        lacking = [each.place for each in examples if "" in each.texts and not each.tokenised]
        if lacking:
            logger.warning("%s: one of the texts is empty. Rows like this: %d.", lacking[0], len(lacking))
    return examples


def _read(source: Source, task: Task, labelled: bool, wanted: list[str]) -> list[Example]:
    if is_json(source):
        records = read_json_records(source)
        if records and "token_id" in records[0]:
            return preprocessed.read_examples(records, task, labelled)
        for record in records:
            record.require(wanted)
        return _from_records(records, task, labelled)
    may_be_plain = not labelled and len(wanted) == 1 and source.suffix == ".txt" and not _is_tabbed(source)
    # Where there may be no header, a later row that reads like one must not turn those above into a title.
    may_have_title = not (may_be_plain or task.data_format or task.columns)
    header = tables.find_header(source, wanted, task.columns, may_have_title)
    if header and not (task.task_type == "tagging" and _has_one_word_a_row(source, header)):
        return _from_records(tables.read_table(source, header, wanted), task, labelled)
    if task.data_format and not may_be_plain and (task.task_type != "tagging" or source.suffix == ".tsv"):
        return mtdnn.read_raw(source, task, labelled)
    is_table = source.suffix == ".csv"
    if task.task_type == "tagging" and not is_table and (not may_be_plain or conll.has_tags(source, task)):
        return conll.read_conll(source, task, labelled)
    if not may_be_plain:
        raise tables.missing_header(source, wanted)
    lines = [(number, line) for number, line in enumerate(source.lines, 1) if line.strip()]
    key = column_key(task.text[0])
    return _from_records([Record(source.place(number), {key: line}) for number, line in lines], task, False)


def _is_tabbed(source: Source) -> bool:
    """Spreadsheets save tables as .txt too."""
    return all("\t" in line for line in source.lines if line.strip())


def _has_one_word_a_row(source: Source, header: tables.Header) -> bool:
    rows = (line for line in source.lines[header.line :] if len(header.names) == 1 or "\t" in line)
    return header.delimiter == "\t" and not any(re.search(r'\S \S|\x02|\[["\']', line) for line in rows)


def _from_records(records: list[Record], task: Task, labelled: bool) -> list[Example]:
    names = [name for name in (task.id, *_ID_COLUMNS) if name and all(name in each for each in records)]
    ids = [_id(each[names[0]], each.place) for each in records] if names else list(range(len(records)))
    if task.task_type == "ranking":
        return _queries(records, ids, task, labelled)
    make = {"tagging": _sentence, "span": _question}.get(task.task_type, _row)
    return [make(record, id_, task, labelled) for record, id_ in zip(records, ids, strict=True)]


def _id(value: Any, place: str) -> str | int:
    return value if type(value) is int else as_text(value, place)


def _row(record: Record, id_: str | int, task: Task, labelled: bool) -> Example:
    texts = [as_text(record[name], record.place) for name in task.text]
    if labelled and not any(text.strip() for text in texts):
        filled = sum(value not in ("", None) for value in record.values.values())
        raise InputError(
            f"{record.place}: expected {len(record.values)} columns, but found {filled}: "
            f"{listing(task.text)} is empty. Fill it in, or delete the row."
        )
    return Example(id_, record.place, texts, as_text(record[task.label], record.place) if labelled else None)


def _sentence(record: Record, id_: str | int, task: Task, labelled: bool) -> Example:
    place, value = record.place, record[task.text[0]]
    if not labelled and as_list(value, place) is None and "\x02" not in as_text(value, place):
        sentence = as_text(value, place)
        is_cut = task.label in record  # beside its tags, a sentence has spaces between all its words
        return Example(id_, place, sentence.split() if is_cut else _WORD.findall(sentence), sentence=sentence)
    return Example(id_, place, _items(value, place), _items(record[task.label], place) if labelled else None)


def _items(value: Any, place: str) -> list[str]:
    items = as_list(value, place)
    if items is None:  # ERNIE's and PaddleNLP's data sets put \x02 between words
        text = as_text(value, place)
        return text.split("\x02") if "\x02" in text else text.split()
    return [as_text(item, place) for item in items]


def _question(record: Record, id_: str | int, task: Task, labelled: bool) -> Example:
    texts = [as_text(record[name], record.place) for name in task.text]
    return Example(id_, record.place, texts, _answers(record[task.label], record.place) if labelled else None)


def _answers(value: Any, place: str) -> list[tuple[str, int | None]]:
    if isinstance(value, dict) and isinstance(value.get("text"), list):  # as the `datasets` library writes
        starts = value.get("answer_start")
        starts = starts if isinstance(starts, list) and len(starts) == len(value["text"]) else None
        value = [{"text": text, "answer_start": starts and starts[n]} for n, text in enumerate(value["text"])]
    answers = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and "text" not in item:
            raise InputError(f'{place}: expected answers such as {{"text": "Ann", "answer_start": 0}}.')
        text, start = (item["text"], item.get("answer_start")) if isinstance(item, dict) else (item, None)
        if as_text(text, place).strip():
            position = re.fullmatch(r"(\d{1,9})(\.0)?", as_text(start, place))
            answers.append((as_text(text, place), int(position[1]) if position else None))
    return answers


def _queries(records: list[Record], ids: list[Any], task: Task, labelled: bool) -> list[Example]:
    """A record is one candidate of its query, or a query with a list of them."""
    examples: dict[Any, Example] = {}
    for number, (record, id_) in enumerate(zip(records, ids, strict=True)):
        place, candidates = record.place, record[task.text[1]]
        query, label = as_text(record[task.text[0]], place), record[task.label] if labelled else None
        if isinstance(candidates, list):
            if type(label) is int and 0 <= label < len(candidates):
                label = [int(index == label) for index in range(len(candidates))]
            texts = [query, *(as_text(each, place) for each in candidates)]
            examples[None, number] = Example(id_, place, texts, label, list(range(len(candidates))))
            continue
        key = _id(record[task.group], place) if task.group else query
        if key not in examples:
            examples[key] = Example(key if task.group else len(examples), place, [query], [])
        if examples[key].texts[0] != query:
            raise InputError(f"{place}: the group {key!r:.40} had another query at {examples[key].place}.")
        examples[key].texts.append(as_text(candidates, place))
        examples[key].label.append(label)
        examples[key].candidate_ids.append(id_)
    for example in examples.values():
        if not example.candidate_ids:
            raise InputError(f"{example.place}: the query has no candidates.")
    return list(examples.values())
