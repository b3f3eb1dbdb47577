"""Text files with one unlabelled text on each line."""

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.text.source import Record, column_key


def matches(file: DataFile) -> bool:
    """Tell whether the task needs no more from the file than a text for each example."""
    return file.may_be_plain


def read(file: DataFile) -> list[Example]:
    """Read each line that is not blank as the task's one text column."""
    source, key = file.source, column_key(file.task.text[0])
    records = [Record(source.place(number), {key: line}) for number, line in source.filled_lines()]
    return file.examples_from(records)
