"""Tagged sentences without the task's header: on each line the words, a tab, and the tags."""

from collections.abc import Iterator

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile, Passes
from ernie_pt.tasks.readers.conll import TAG_HEADINGS
from ernie_pt.text.source import Header, Record, column_key
from ernie_pt.text.tables import read_rows


def matches(file: DataFile) -> bool:
    """Tell whether the last cell of some row is a tag for each word or character of the cell before it."""
    if not file.is_for_tagging:
        return False
    rows = [line.rstrip().split("\t") for line in file.first_lines if not line.startswith("# ")]
    return all(len(row) in (2, 3) for row in rows) and any(_is_tagged(row[-2], row[-1], file) for row in rows)


def read(file: DataFile) -> Iterator[Example]:
    """Read the rows, which may start with an id. A header with other names is left out."""
    source, task, first = file.source, file.task, file.first_lines[0].rstrip().split("\t")
    keys = [column_key(name) for name in (task.id or "id", task.text[0], task.label)[-len(first) :]]

    def records() -> Iterator[Record]:
        for number, cells in read_rows(source, Header(keys, "\t", 0)):
            if len(cells) < len(keys) or any(cells[len(keys) :]):
                raise InputError(
                    f"{source.place(number)}: expected {len(keys)} columns, ending with the words and "
                    f"their tags, but found {len(cells)}."
                )
            if column_key(cells[len(keys) - 1][:40]) not in TAG_HEADINGS:
                yield Record(source.place(number), dict(zip(keys, cells, strict=False)))

    file.layout = "a sentence on each line, with a tab before its tags"
    return file.examples_from(Passes(records))


def _is_tagged(text: str, tags: str, file: DataFile) -> bool:
    words, labels = (cell.replace("\x02", " ").split() for cell in (text, tags))
    is_known = file.labelled or set(labels) <= set(file.task.labels)
    return is_known and len(labels) > 1 and len(labels) in (len(words), len(text))
