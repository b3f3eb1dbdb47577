"""Records that have each of the task's columns, in any of the formats of `text.records`."""

from collections.abc import Iterator

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile, Passes
from ernie_pt.text.source import Record, listing


def matches(file: DataFile) -> bool:
    """Tell whether a record format recognises the file."""
    return file.first_records is not None


def read(file: DataFile) -> Iterator[Example]:
    """Read the records, and check that each has every wanted column."""
    task = file.task
    # In a table of one column, an empty text keeps its place among the predictions.
    verbatim = not file.labelled and any(len(record.values) == 1 for record in file.first_records or ())

    def records() -> Iterator[Record]:
        for record in file.open_records(verbatim) or ():
            record.require(file.wanted)
            yield record

    file.columns["text"] = listing(task.text)
    file.columns |= {
        role: repr(name) for role in ("label", "group") if (name := getattr(task, role)) in file.wanted
    }
    if file.labelled and task.label_columns:
        file.columns["labels"] = listing(task.label_columns)
    return file.examples_from(Passes(records))
