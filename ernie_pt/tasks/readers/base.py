"""What the readers share: a file with the task that it is read for, and the shape of a format."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ernie_pt.tasks.example import BY_POSITION, Example, as_id
from ernie_pt.tasks.given.rows import Rows
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.tasks.types.words import are_words
from ernie_pt.text.records import has_binary_records, read_records, records_from
from ernie_pt.text.source import Columns, Header, Record, Records, Source, column_key

ID_COLUMNS = ("id", "uid", "idx", "index", "guid")
_FIRST_LINES, _LINE_START = 20, 100_000
_FIRST_RECORDS = 500
_SEVERAL_ITEMS = re.compile(r'\S \S|\x02|\[["\'\[{]')


@dataclass
class DataFile:
    """A file of a task's examples. What several formats ask about it is worked out once."""

    source: Source
    task: Task
    labelled: bool
    needs_id: bool
    layout: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    """A reader sets `layout` and `columns`, by their roles, to say how it reads the file."""
    is_table: bool = False
    """Whether a reader has settled that the file is a table."""
    _survey: tuple[str, dict[int, int]] | None = None

    @cached_property
    def is_for_tagging(self) -> bool:
        """Whether the task has a label for each word, so that the file may have a word on each row."""
        return type_of(self.task).head_use == "tagging"

    @cached_property
    def has_lines(self) -> bool:
        return not isinstance(self.source, Rows) and not has_binary_records(self.source)

    @cached_property
    def wanted(self) -> list[str]:
        """The columns that the file must have."""
        label, id_ = self.task.label if self.labelled else "", self.task.id if self.needs_id else ""
        group = "" if self.is_for_tagging else self.task.group
        marks = self.task.label_columns if self.labelled else ()
        return [name for name in (*self.task.text, group, label, *marks, id_) if name]

    @cached_property
    def may_be_plain(self) -> bool:
        """Whether each line may be one text, with no header and no label."""
        if self.labelled or len(self.wanted) != 1 or self.source.suffix != ".txt" or not self.has_lines:
            return False
        # Spreadsheets save tables as .txt too.
        return not all("\t" in line for _, line in self.source.filled_lines())

    @cached_property
    def first_lines(self) -> list[str]:
        """The start of each of the first lines that are not blank."""
        return [line[:_LINE_START] for _, line in islice(self.source.filled_lines(), _FIRST_LINES)]

    @cached_property
    def first_rows(self) -> list[list[str]]:
        """The cells of `first_lines`. Outside a CSV file, commas part cells only if all rows agree."""
        lines, suffix = self.first_lines, self.source.suffix
        tabbed = sum("\t" in line for line in lines)
        if 2 * tabbed > len(lines) or (tabbed and suffix == ".tsv"):
            is_padded = all(line.endswith("\t") and "\t" in line.rstrip("\t") for line in lines)
            return [(line.rstrip("\t") if is_padded else line).split("\t") for line in lines]
        readings = [list(csv.reader([f"{line}\n" for line in lines], delimiter=each)) for each in ",;|"]
        for rows in readings:
            is_even = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
            if is_even and (suffix == ".csv" or not all(cell.startswith(" ") for cell in rows[0][1:])):
                return rows
        return readings[0] if suffix == ".csv" else [[line] for line in lines]

    @cached_property
    def names(self) -> Sequence[str]:
        """The columns of the file if it has no header: the task's, unless a file to predict lacks some."""
        names = self.task.columns
        if self.labelled or not names or not self.has_lines:
            return names
        if max(map(len, self.first_rows), default=0) < len(names):
            return ()
        if self.may_be_plain and self.task.labels and self.task.label in names:  # a text may have a comma
            cells = ("".join(row[names.index(self.task.label) :][:1]).strip() for row in self.first_rows)
            return names if all(c in self.task.labels or not c.strip("-0123456789") for c in cells) else ()
        return names

    def open_records(self, verbatim: bool = False) -> Records | None:
        """Start a pass over the file's records, or return None if no record format recognises it."""
        task = self.task
        # Where there may be no header, a later row that reads like one must not make those above a title.
        may_have_title = not (self.may_be_plain or task.data_format or task.columns)
        columns = Columns(
            self.wanted, self.names, may_have_title, accepts=self._accepts_table, verbatim=verbatim
        )
        if isinstance(self.source, Rows):
            return records_from(self.source.items, columns, self.source.name)
        return read_records(self.source, columns)

    @cached_property
    def first_records(self) -> list[Record] | None:
        """Enough records to tell the layout by, or None if no record format recognises the file."""
        records = self.open_records()
        if records is None:
            return None
        self.layout = records.layout
        return list(islice(records, _FIRST_RECORDS if self.is_for_tagging else 1))

    def examples_from(self, records: Iterable[Record]) -> Iterator[Example]:
        """Have the task's type read the records. Their ids are a column that all have, or their positions.

        There may be several passes over `records`, which is a list or `Passes`.
        """
        task, kind = self.task, type_of(self.task)
        id_column, last_records = self.survey(records)
        together: list[Record] = []
        position = last = 0
        for number, record in enumerate(records):
            together.append(record)
            if last_records:
                last = max(last, last_records[hash(kind.example_key(task, record))])
            if number < last:
                continue
            ids = [as_id(each[id_column], each.place) for each in together] if id_column else None
            numbers = range(number + 1 - len(together), number + 1)
            for example in kind.read_examples(task, together, ids or numbers, self.labelled):
                example.id = position if example.id == BY_POSITION else example.id
                position += 1
                yield example
            together = []

    def survey(self, records: Iterable[Record]) -> tuple[str, dict[int, int]]:
        """Find the column of ids, and the last record of each example that may have several."""
        if self._survey is None:
            names, last_records = [name for name in (self.task.id, *ID_COLUMNS) if name], {}
            for number, record in enumerate(records):
                names = [name for name in names if name in record]
                if (key := type_of(self.task).example_key(self.task, record)) is not None:
                    last_records[hash(key)] = number
                elif not names:
                    break
            self._survey = names[0] if names else "", last_records
            if names:
                self.columns["id"] = repr(names[0])
        return self._survey

    def _accepts_table(self, source: Source, header: Header) -> bool:
        """Tell a table from prose that starts like a header, and from a CoNLL file."""
        if self.may_be_plain and header.line and len(header.names) > 1:
            others = {*ID_COLUMNS, column_key(self.task.label)} & set(map(column_key, header.names))
            if f"{header.delimiter} " in self.first_lines[0] and not others:
                return False
        if self.is_table or not self.is_for_tagging or source.suffix == ".csv":
            return True
        if header.delimiter != "\t":
            return bool(header.line) or all(header.delimiter in line for line in self.first_lines)
        keys = [column_key(name) for name in header.names]
        telling = self.task.label if column_key(self.task.label) in keys else self.task.text[0]
        index = keys.index(column_key(telling))
        for _, line in source.numbered_lines(after=max(header.line - 1, 0)):
            cells = line.split("\t")
            if len(cells) < len(keys):
                continue
            is_quoted = cells[index] == f'"{header.names[index]}"' or (header.line and '""""' in cells)
            if is_quoted or (cells[index] != header.names[index] and _SEVERAL_ITEMS.search(cells[index])):
                return True
        texts = [row[index] for row in self.first_rows[bool(header.line) :] if index < len(row)]
        return telling != self.task.label and not are_words(texts)


@dataclass(frozen=True)
class Passes:
    """Records that are read anew for each pass, so that they are never all in memory."""

    start: Callable[[], Iterator[Record]]

    def __iter__(self) -> Iterator[Record]:
        return self.start()


class Format(NamedTuple):
    """One layout of a labelled file: how to recognise it, and how to read it."""

    matches: Callable[[DataFile], bool]
    read: Callable[[DataFile], Iterable[Example]]
    """Starts a new pass each time."""
