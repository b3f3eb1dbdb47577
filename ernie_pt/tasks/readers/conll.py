"""CoNLL files: a word and its tag on each line, and an empty line after each sentence."""

import re
from collections import Counter
from itertools import groupby

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.tasks.task import Task
from ernie_pt.text.source import Source, column_key

_COMMENT = re.compile(r"# ?[\w .-]+ ?=|# [^\t]* [^\t]*$")
_WORD_HEADINGS = ("word", "words", "token", "tokens")
_TAG_HEADINGS = ("tag", "tags", "label", "labels", "ner", "ner tags")


def matches(file: DataFile) -> bool:
    """Tell whether the file is for a tagging task, and is neither a CSV table nor plain sentences."""
    if file.task.task_type != "tagging" or file.source.suffix == ".csv":
        return False
    return not file.may_be_plain or _has_tags(file.source, file.task)


def read(file: DataFile) -> list[Example]:
    """Read each sentence. The word is the first column, and the tag is the last."""
    source, task, labelled = file.source, file.task, file.labelled
    rows = _rows(source, task)
    widths = Counter(len(cells) for _, cells in rows if cells)
    width = max(widths.most_common(1)[0][0], 2) if widths else 0
    examples: list[Example] = []
    for is_sentence, group in groupby(rows, key=lambda row: bool(row[1])):
        if not is_sentence:
            continue
        lines = list(group)
        for number, cells in lines:
            if labelled and len(cells) != width:
                raise InputError(
                    f"{source.place(number)}: expected {width} columns, from the word to its tag, "
                    f"but found {len(cells)}."
                )
        words, tags = [cells[0] for _, cells in lines], [cells[-1] for _, cells in lines]
        examples.append(Example(len(examples), source.place(lines[0][0]), words, tags if labelled else None))
    return examples


def _has_tags(source: Source, task: Task) -> bool:
    """Tell whether most lines end with one of the task's tags."""
    rows = [cells for _, cells in _rows(source, task) if cells]
    return 2 * sum(len(cells) > 1 and cells[-1] in task.labels for cells in rows) > len(rows)


def _rows(source: Source, task: Task) -> list[tuple[int, list[str]]]:
    """List each line's number and cells, without comments or a heading. A sentence break has no cells."""
    rows: list[tuple[int, list[str]]] = []
    is_first = True
    for number, line in source.numbered_lines():
        cells = _cells(line)
        starts_sentence = not rows or not rows[-1][1]
        if cells and starts_sentence:
            is_heading = is_first and _is_heading(cells, task)
            is_first = False
            if is_heading or (_COMMENT.match(line) and not _is_hash_word(cells)):
                continue
        rows.append((number, [] if cells[:1] == ["-DOCSTART-"] else cells))
    return rows


def _cells(line: str) -> list[str]:
    # Not `split()`: an ideographic or a no-break space may be the word itself.
    cells = line.rstrip(" \t").split("\t") if "\t" in line.rstrip(" \t") else re.findall("[^ \t]+", line)
    return [cell.strip(" ") for cell in cells] if line.strip() else []


def _is_hash_word(cells: list[str]) -> bool:
    """Tell the word `#` from a comment. In CoNLL-2003 it has several columns of tags after it."""
    return cells[0] == "#" and re.fullmatch(r"O|[BIESLUM]-\S+", cells[-1]) is not None


def _is_heading(cells: list[str], task: Task) -> bool:
    word, tag = column_key(cells[0]), column_key(cells[-1])
    words, tags = (*_WORD_HEADINGS, *map(column_key, task.text)), (*_TAG_HEADINGS, column_key(task.label))
    return word in words and tag in tags
