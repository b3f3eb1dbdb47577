"""A table to predict that has no header and no labels: only its texts, perhaps after their ids."""

import re
from collections.abc import Iterator, Sequence

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers import named_columns
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.text.characters import CHINESE

_NAME = re.compile(rf"[A-Za-z_][\w#.-]{{0,30}}|[{CHINESE}]{{1,5}}\d?|", re.ASCII)
_USUAL_NAME = re.compile(
    r"(\w+ ){0,2}(id|text|sentence|review|comment|content|title|body|question|query|message)s?( \w+)?",
    re.IGNORECASE,
)


def is_header(cells: Sequence[str]) -> bool:
    """Tell whether every cell could be a column's name."""
    names = [cell.strip().strip('"') for cell in cells]
    return all(_NAME.fullmatch(name) or _USUAL_NAME.fullmatch(name) for name in names)


def matches(file: DataFile) -> bool:
    """Tell whether the number of columns settles what they are."""
    return bool(_names(file))


def read(file: DataFile) -> Iterator[Example]:
    """Read the table under the names that its width gives."""
    file.names, file.is_table = _names(file), True
    file.layout = f"a table without a header, of the columns {', '.join(map(repr, file.names))}"
    return named_columns.read(file)


def _names(file: DataFile) -> list[str]:
    task = file.task
    if file.labelled or file.may_be_plain or not (rows := file.first_rows):
        return []
    if is_header(rows[0]):  # perhaps one with other names
        return []
    ids = [row[0].strip() for row in rows]
    are_ids = all(map(str.isdecimal, ids)) and len(set(ids)) == len(ids)
    choices = (
        [name for name in task.columns if name not in (task.label, *task.label_columns)],
        [task.id or "id", *task.text] if are_ids else list(task.text),
    )
    width = max(map(len, rows))
    return next((names for names in choices if len(names) == width and set(file.wanted) <= set(names)), [])
