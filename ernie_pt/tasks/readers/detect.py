"""The table of the layouts of labelled files, and the reading of a file by the one that it matches."""

import logging

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers import conll, mtdnn_ids, mtdnn_tsv, named_columns, plain_lines
from ernie_pt.tasks.readers.base import DataFile, Format
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import Source
from ernie_pt.text.tables import missing_header

logger = logging.getLogger(__name__)

FORMATS = {
    "mtdnn_ids": Format(mtdnn_ids.matches, mtdnn_ids.read),
    "named_columns": Format(named_columns.matches, named_columns.read),
    "mtdnn_tsv": Format(mtdnn_tsv.matches, mtdnn_tsv.read),
    "conll": Format(conll.matches, conll.read),
    "plain_lines": Format(plain_lines.matches, plain_lines.read),
}
"""The first that matches a file reads it, so the more specific ones come first."""


def read_examples(source: Source, task: Task, labelled: bool, needs_id: bool = False) -> list[Example]:
    """Read a file's examples in order, with labels as the file spells them."""
    file = DataFile(source, task, labelled, needs_id)
    layout = next((each for each in FORMATS.values() if each.matches(file)), None)
    if layout is None:
        raise missing_header(
            source,
            file.wanted,
            "Name the columns with the task's `text` and `label`, or with predict's --text. "
            "For a file without a header, list them all in the task's `columns`.",
        )
    examples = layout.read(file)
    if not examples:
        raise InputError(f"{source.name} has no examples.")
    if labelled and task.task_type != "tagging":  # public data sets have a few, so they are not refused
        lacking = [each.place for each in examples if "" in each.texts and not each.tokenised]
        if lacking:
            logger.warning("%s: one of the texts is empty. Rows like this: %d.", lacking[0], len(lacking))
    return examples
