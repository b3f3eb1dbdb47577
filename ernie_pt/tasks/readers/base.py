"""What the readers share: a file with the task that it is read for, and the shape of a format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ernie_pt.tasks.example import Example, as_id
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.records import read_records
from ernie_pt.text.source import Columns, Header, Record, Source

_ID_COLUMNS = ("id", "uid", "idx", "index", "guid")


@dataclass
class DataFile:
    """A file of a task's examples. What several formats ask about it is worked out once."""

    source: Source
    task: Task
    labelled: bool
    needs_id: bool

    @cached_property
    def wanted(self) -> list[str]:
        """The columns that the file must have."""
        label, id_ = self.task.label if self.labelled else "", self.task.id if self.needs_id else ""
        return [name for name in (*self.task.text, self.task.group, label, id_) if name]

    @cached_property
    def may_be_plain(self) -> bool:
        """Whether each line may be one text, with no header and no label."""
        if self.labelled or len(self.wanted) != 1 or self.source.suffix != ".txt":
            return False
        # Spreadsheets save tables as .txt too.
        return not all("\t" in line for _, line in self.source.filled_lines())

    @cached_property
    def records(self) -> list[Record] | None:
        """The file's records, or None if no record format recognises it."""
        task = self.task
        # Where there may be no header, a later row that reads like one must not make those above a title.
        may_have_title = not (self.may_be_plain or task.data_format or task.columns)
        columns = Columns(self.wanted, task.columns, may_have_title, accepts=self._is_table)
        records = read_records(self.source, columns)
        return None if records is None else list(records)

    def examples_from(self, records: list[Record]) -> list[Example]:
        """Have the task's type read the records. Their ids are a column that all have, or their positions."""
        names = [name for name in (self.task.id, *_ID_COLUMNS) if name and all(name in r for r in records)]
        ids = [as_id(each[names[0]], each.place) for each in records] if names else range(len(records))
        return type_of(self.task).read_examples(self.task, records, ids, self.labelled)

    def _is_table(self, source: Source, header: Header) -> bool:
        """Tell a table from a CoNLL file with a heading, which has only one word on each row."""
        if self.task.task_type != "tagging" or header.delimiter != "\t":
            return True
        lines = (line for _, line in source.numbered_lines(after=header.line))
        rows = (line for line in lines if len(header.names) == 1 or "\t" in line)
        return any(re.search(r'\S \S|\x02|\[["\']', line) for line in rows)


class Format(NamedTuple):
    """One layout of a labelled file: how to recognise it, and how to read it."""

    matches: Callable[[DataFile], bool]
    read: Callable[[DataFile], list[Example]]
