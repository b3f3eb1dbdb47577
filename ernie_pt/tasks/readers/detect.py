"""The table of the layouts of labelled files, and the reading of a file by the one that it matches."""

import logging
from collections import Counter
from collections.abc import Iterator

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers import (
    conll,
    headerless,
    mtdnn_ids,
    mtdnn_tsv,
    named_columns,
    offsets,
    plain_lines,
    sentence_rows,
    word_rows,
)
from ernie_pt.tasks.readers.base import DataFile, Format
from ernie_pt.tasks.task import Task
from ernie_pt.text.formats.tables import missing_header
from ernie_pt.text.source import Source

logger = logging.getLogger(__name__)

FORMATS = {
    "mtdnn_ids": Format(mtdnn_ids.matches, mtdnn_ids.read),
    "offsets": Format(offsets.matches, offsets.read),
    "word_rows": Format(word_rows.matches, word_rows.read),
    "named_columns": Format(named_columns.matches, named_columns.read),
    "mtdnn_tsv": Format(mtdnn_tsv.matches, mtdnn_tsv.read),
    "sentence_rows": Format(sentence_rows.matches, sentence_rows.read),
    "conll": Format(conll.matches, conll.read),
    "plain_lines": Format(plain_lines.matches, plain_lines.read),
    "headerless": Format(headerless.matches, headerless.read),
}
"""The first that matches a file reads it, so the more specific ones come first."""

_CASES_NAMED = 3
_FOR_TRAINING = (
    "Name the columns with the task's `text` and `label`. "
    "For a file without a header, list them all in the task's `columns`."
)
_FOR_PREDICTION = (
    "Name the text's column with predict's --text. For a file without a header, list them all with "
    "--columns, or give --lines if each line is one text."
)


class Reading:
    """A file whose layout is settled. Each pass gives its examples, with labels as the file spells them."""

    def __init__(
        self,
        source: Source,
        task: Task,
        labelled: bool,
        needs_id: bool = False,
        whole_lines: bool = False,
        remedy: str = "",
    ) -> None:
        """`remedy` replaces the usual advice for a file that lacks a column."""
        self.name, self.labelled, self.count = source.name, labelled, 0
        file = self._file = DataFile(source, task, labelled, needs_id)
        matching = (name for name, each in FORMATS.items() if each.matches(file))
        self._format = "plain_lines" if whole_lines and file.has_lines else next(matching, "")
        if not self._format:
            raise missing_header(
                source, file.wanted, remedy or (_FOR_TRAINING if labelled else _FOR_PREDICTION)
            )

    def __iter__(self) -> Iterator[Example]:
        return iter(FORMATS[self._format].read(self._file))

    @property
    def layout(self) -> str:
        """The layout in words. It is known after a pass."""
        return self._file.layout or self._format

    @property
    def columns(self) -> dict[str, str]:
        """The columns that were chosen, in words, by their roles."""
        return self._file.columns

    def checked(self) -> Iterator[Example]:
        """Make a pass that sets `count`, and then warns of what is doubtful."""
        counts: Counter[str] = Counter()
        cases: dict[str, list[str]] = {}
        first_empty, empty, self.count = "", 0, 0
        for example in self:
            self.count += 1
            for doubt, case in example.doubts:
                counts[doubt] += 1
                if counts[doubt] <= _CASES_NAMED:
                    place = example.place.removeprefix(f"{self.name}, ")
                    cases.setdefault(doubt, []).append(f"{case!r:.60} ({place})")
            has_text = any(map(str.strip, example.texts)) if self._file.is_for_tagging else all(example.texts)
            if not has_text and not example.tokenised:
                first_empty, empty = first_empty or example.place, empty + 1
            yield example
        if not self.count:
            raise InputError(f"{self.name} has no examples.")
        for doubt, count in counts.items():
            logger.warning("%s: %s. Cases: %d, such as %s.", self.name, doubt, count, ", ".join(cases[doubt]))
        if empty:  # public data sets have a few, so they are not refused
            logger.warning("%s: one of the texts is empty. Rows like this: %d.", first_empty, empty)


def read_examples(source: Source, task: Task, labelled: bool, needs_id: bool = False) -> list[Example]:
    """Read a file's examples in order, with labels as the file spells them."""
    return list(Reading(source, task, labelled, needs_id).checked())
