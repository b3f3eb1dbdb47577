"""Tables with a word on each row, and how such rows are told apart into sentences."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.tasks.types.words import are_words
from ernie_pt.text.source import Record, column_key
from ernie_pt.text.values import as_list, as_text

logger = logging.getLogger(__name__)

Row = tuple[str, list[str]]
"""A row's place and its cells. A row without cells ends a sentence."""

_SENTENCE = re.compile(r"(sent|sentence|句子|句)[ .-]?(#|id|idx|index|no|num|number|编号|序号)?")
_DOCUMENT = re.compile(r"(doc|document|file|paragraph)[ .-]?(#|id|idx|index|no|num|number|name)?")
_LONGEST_UNMARKED = 200
_UNMARKED = (
    "nothing marks where a sentence ends. Put an empty row after each, or name the column that tells them "
    "apart with the task's `group`"
)


@dataclass(frozen=True)
class WordColumns:
    """Which cells of a row are what."""

    names: Sequence[str]
    """How each column is called in messages."""
    word: int
    tag: int | None
    naming: Sequence[int] = ()
    """The columns that name a row's sentence or document. An empty cell stands for the one above it."""
    numbering: int | None = None
    """A column that numbers the words of each sentence anew."""
    ends_at_gaps: bool = True
    """Whether an empty row ends a sentence."""

    def roles(self) -> dict[str, str]:
        """Say which column each part of an example comes from."""
        marks = self.naming if self.numbering is None else [self.numbering]
        found = {"words": [self.word], "tags": [] if self.tag is None else [self.tag], "sentences": marks}
        return {role: " and ".join(self.names[n] for n in own) for role, own in found.items() if own}


def find_marks(
    rows: Sequence[Row], keys: Sequence[str], group: str, others: Sequence[int]
) -> tuple[list[int], int | None]:
    """Choose `naming` and `numbering` among the `others` columns: by their names, or else by their values."""
    if group and column_key(group) in keys:
        return [keys.index(column_key(group))], None
    others = [n for n in others if any(cells[n] for _, cells in rows if n < len(cells))]
    named = {each: [n for n in others if keys and each.fullmatch(keys[n])] for each in (_SENTENCE, _DOCUMENT)}
    if named[_SENTENCE]:
        return named[_DOCUMENT] + named[_SENTENCE], None
    if has_gaps(rows):
        return [], None
    columns = {n: [cells[n] for _, cells in rows if n < len(cells)] for n in others}
    numbering = next((n for n in others if _numbers_words(columns[n])), None)
    if numbering is not None:
        return [], numbering
    return [n for n in others if names_sentences(columns[n])], None


def has_gaps(rows: Sequence[Row]) -> bool:
    """Tell whether an empty row stands between two words."""
    return sum(is_filled for is_filled, _ in groupby(rows, key=lambda row: bool(row[1]))) > 1


def names_sentences(values: list[str]) -> bool:
    """Tell whether the values come in runs, none of which repeats an earlier one's value."""
    runs = [value for value, _ in groupby(filter(None, values))]
    return bool(values and values[0]) and 1 < len(runs) == len(set(runs)) <= len(values) / 2


def _numbers_words(values: list[str]) -> bool:
    if not all(value.isdecimal() and len(value) < 7 for value in values):
        return False
    starts = [after for before, after in pairwise(map(int, values)) if after != before + 1]
    return set(starts) == {int(values[0])} and 2 * len(starts) < len(values) if values else False


def sentences(rows: Iterable[Row], columns: WordColumns) -> Iterator[Example]:
    """Gather the rows into sentences. An empty word is a space, which a cell cannot keep."""
    example: Example | None = None
    names, last_number, position = dict.fromkeys(columns.naming, ""), 0, 0
    for place, cells in rows:
        is_new = not cells and columns.ends_at_gaps
        for column in columns.naming if cells else ():
            if cells[column] and cells[column] != names[column]:
                is_new, names[column] = True, cells[column]
        if cells and columns.numbering is not None and cells[columns.numbering].isdecimal():
            number = int(cells[columns.numbering][:9])
            is_new, last_number = number <= last_number, number
        if is_new and example:
            yield example
            example, position = None, position + 1
        if cells:
            example = example or Example(position, place, [], None if columns.tag is None else [])
            example.texts.append(cells[columns.word] or " ")
            if columns.tag is not None:
                example.label.append(cells[columns.tag])
    if example:
        if not (position or columns.naming) and len(example.texts) > _LONGEST_UNMARKED:
            example.doubts = [(_UNMARKED, f"{len(example.texts):,} words")]
        yield example


def matches(file: DataFile) -> bool:
    """Tell whether the records have one word each, with one tag or with a mark of their sentence."""
    task, records = file.task, file.first_records
    if not (file.is_for_tagging and records and all(task.text[0] in record for record in records)):
        return False
    has_tags = all(task.label in record for record in records)
    for record in records:
        for name in (task.text[0], task.label)[: 1 + has_tags]:
            if isinstance(record[name], dict) or as_list(record[name], record.place):
                return False
    words = [as_text(record[task.text[0]], record.place) for record in records]
    tags = [as_text(record[task.label], record.place) for record in records] if has_tags else []
    if any(re.search(r"[\s\x02]", tag) for tag in tags) or "\x02" in "".join(words) or not are_words(words):
        return False
    if any(tags):
        return len(records) > 1
    keys = list(records[0].values)
    found = list(sentences(_rows(records, keys, task.text[0]), _columns(file, keys)))
    return not file.labelled and 1 < len(found) <= len(records) / 2


def read(file: DataFile) -> Iterator[Example]:
    """Read the sentences, which end at an empty row or where a column says so."""
    first, word = file.first_records or [], file.task.text[0]
    keys, records = list(first[0].values), file.open_records()
    columns = _columns(file, keys)
    file.layout = f"{records.layout if records else ''}, with a word on each row"
    file.columns = columns.roles()
    for example in sentences(_rows(records or (), keys, word), columns):
        if example.doubts:
            raise InputError(f"{file.source.name} has a word on each row, but {_UNMARKED}.")
        yield example
    if not (columns.roles().get("sentences") or has_gaps(list(_rows(first, keys, word)))):
        logger.warning("%s is read as one sentence, as %s.", file.source.name, _UNMARKED)


def _columns(file: DataFile, keys: list[str]) -> WordColumns:
    task, label = file.task, column_key(file.task.label)
    word, tag = keys.index(column_key(task.text[0])), keys.index(label) if label in keys else None
    rows = list(_rows(file.first_records or (), keys, task.text[0]))
    marks = find_marks(rows, keys, task.group, [n for n in range(len(keys)) if n not in (word, tag)])
    names = [repr(key) for key in keys]
    return WordColumns(names, word, tag if file.labelled else None, *marks, ends_at_gaps=not marks[0])


def _rows(records: Iterable[Record], keys: list[str], word: str) -> Iterator[Row]:
    """Spell the records as rows, and put back the empty rows that their numbers skip."""
    previous = None
    for record in records:
        record.require([word])
        number = int(found[1]) if (found := re.search(r"(?:line|row) (\d+)$", record.place)) else None
        if number and previous and number > previous + 1:
            yield record.place, []
        previous = number
        values = (record.values.get(key) for key in keys)
        cells = [
            as_text(each, record.place) if isinstance(each, str | int | float) else "" for each in values
        ]
        yield record.place, cells if any(cells) else []
