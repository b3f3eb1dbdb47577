"""Tagged sentences without the task's header: on each line the words, a tab, and the tags."""

import re
from collections.abc import Iterator

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile, Passes
from ernie_pt.tasks.readers.conll import TAG_HEADINGS
from ernie_pt.tasks.types.entities import is_entity_tag
from ernie_pt.text.formats.tables import read_rows
from ernie_pt.text.source import Header, Record, column_key

_QUOTED = re.compile(r'".*"')


def matches(file: DataFile) -> bool:
    """Tell whether the last two cells of some row are words, and a tag for each word or character."""
    if not file.is_for_tagging:
        return False
    rows = _first_rows(file)
    return all(len(row) in (2, 3) for row in rows) and any(_is_tagged(row, file) for row in rows)


def read(file: DataFile) -> Iterator[Example]:
    """Read the rows, which may start with an id. A header with other names is left out."""
    source, task, rows = file.source, file.task, _first_rows(file)
    names = [task.id or "id", task.text[0], task.label]
    if _count_tags(rows, -2) > _count_tags(rows, -1):
        names[1:] = names[:0:-1]
    keys, label = [column_key(name) for name in names[-len(rows[0]) :]], column_key(task.label)
    is_quoted = _is_all_quoted(file)

    def records() -> Iterator[Record]:
        for number, cells in read_rows(source, Header(keys, "\t", 0)):
            if len(cells) < len(keys) or any(cells[len(keys) :]):
                raise InputError(
                    f"{source.place(number)}: expected {len(keys)} columns, with the words and their tags, "
                    f"but found {len(cells)}."
                )
            values = dict(zip(keys, map(_unquoted, cells) if is_quoted else cells, strict=False))
            if column_key(values[label][:40]) not in TAG_HEADINGS:
                yield Record(source.place(number), values)

    file.layout = "a sentence on each line, with a tab between its words and its tags"
    return file.examples_from(Passes(records))


def _first_rows(file: DataFile) -> list[list[str]]:
    rows = [line.rstrip().split("\t") for line in file.first_lines]
    return [list(map(_unquoted, row)) for row in rows] if _is_all_quoted(file) else rows


def _is_all_quoted(file: DataFile) -> bool:
    return all(_QUOTED.fullmatch(line.split("\t")[-1].strip()) for line in file.first_lines)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _items(cell: str) -> list[str]:
    return cell.replace("\x02", " ").split()


def _count_tags(rows: list[list[str]], column: int) -> int:
    """Count the rows whose cell in this column has only entity tags."""
    return sum(all(map(is_entity_tag, _items(row[column]))) for row in rows)


def _is_tagged(row: list[str], file: DataFile) -> bool:
    words, tags = _items(row[-2]), _items(row[-1])
    is_known = file.labelled or any(set(items) <= set(file.task.labels) for items in (words, tags))
    return is_known and len(tags) > 1 and len(tags) in (len(words), len(row[-2]))
