"""Text files with one unlabelled text on each line."""

from collections.abc import Iterator

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile, Passes
from ernie_pt.tasks.readers.headerless import is_header
from ernie_pt.text.source import Record, column_key


def matches(file: DataFile) -> bool:
    """Tell whether the task needs only a text for each example, and the file does not start as a table."""
    if file.labelled or len(file.wanted) != 1 or not (rows := file.first_rows):
        return False
    if file.may_be_plain:
        return len(rows) == 1 or len(rows[0]) == 1 or not is_header(rows[0])
    is_quoted = file.source.suffix == ".csv" and any(line.startswith('"') for line in file.first_lines)
    return all(len(row) == 1 for row in rows) and not is_quoted and not is_header(rows[0])


def read(file: DataFile) -> Iterator[Example]:
    """Read each line as the task's one text. A blank line keeps its place, unless no text follows it."""
    source, key = file.source, column_key(file.task.text[0])

    def records() -> Iterator[Record]:
        previous = 0
        for number, line in source.filled_lines():
            yield from (Record(source.place(blank), {key: ""}) for blank in range(previous + 1, number))
            yield Record(source.place(number), {key: line})
            previous = number

    file.layout = "a text on each line"
    return file.examples_from(Passes(records))
