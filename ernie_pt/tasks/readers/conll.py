"""CoNLL and CoNLL-U files: a word on each line, and an empty line after each sentence."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice, pairwise

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.readers.base import DataFile
from ernie_pt.tasks.readers.word_rows import (
    Row,
    WordColumns,
    find_marks,
    has_gaps,
    names_sentences,
    sentences,
)
from ernie_pt.tasks.types.entities import is_entity_tag
from ernie_pt.tasks.types.table import type_of
from ernie_pt.tasks.types.words import are_words
from ernie_pt.text.source import column_key, listing

WORD_HEADINGS = ("word", "words", "token", "tokens", "form", "text", "char")
TAG_HEADINGS = ("tag", "tags", "label", "labels", "ner", "ner tag", "ner tags")
_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_COMMENT = re.compile(r"# ?[\w .-]+ ?=|# [^\t]* [^\t]*$|# new(doc|par)\b")
_NUMBER = re.compile(r"\d{1,9}([-.]\d{1,9})?")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
"""CoNLL-U's numbers for a token of several words, and for an empty node."""
_FIRST_ROWS, _TITLE_ROWS = 5000, 20
_NAME_THEM = "List every column in the task's `columns`, and choose among them with `text` and `label`."


def matches(file: DataFile) -> bool:
    """Tell whether the file is for a tagging task, and is neither a CSV table nor plain sentences."""
    if not file.is_for_tagging or file.source.suffix == ".csv":
        return False
    if file.labelled:
        return True
    rows = [cells for _, cells in _first_rows(file) if cells]
    tagged = Counter(n for cells in rows for n, cell in enumerate(cells) if n and cell in file.task.labels)
    if 2 * max(tagged.values(), default=0) > len(rows) or _is_conllu(rows):
        return True
    if file.may_be_plain or not rows:
        return False
    if _is_named_row(file, rows[0]):
        return True
    is_in_columns = any("\t" in line for line in file.first_lines) or all(len(cells) == 1 for cells in rows)
    return is_in_columns and all(map(are_words, zip(*(cells[:2] for cells in rows), strict=False)))


def read(file: DataFile) -> Iterator[Example]:
    """Read each sentence, from the columns that are named or else from those that hold words and tags."""
    first = _first_rows(file)
    heading = _heading(file, first)
    body = [
        (place, cells) for place, cells in first[heading + 1 :] if heading < 0 or cells != first[heading][1]
    ]
    filled = [cells for _, cells in body if cells]
    if not filled:
        return iter(())
    width = max(Counter(map(len, filled)).most_common(1)[0][0], 1 + file.labelled)
    keys = _keys(file, first[heading][1] if heading >= 0 else [], filled, width)
    width, is_conllu = len(keys) or width, keys[:2] == list(_CONLLU[:2])
    word, tag = _choose(file, keys, [(place, cells) for place, cells in body if len(cells) in (0, width)])
    used = [cells[n] for cells in filled if len(cells) == width for n in (word, tag) if n is not None]
    if file.labelled and 2 * sum(" " in cell for cell in used) > len(filled):
        raise InputError(
            f"{file.source.name} seems to have a sentence on each row, in unknown columns. {_NAME_THEM}"
        )
    marks = find_marks(body, keys, file.task.group, [n for n in range(width) if n not in (word, tag)])
    names = [repr(key) for key in keys] or [f"column {number + 1}" for number in range(width)]
    columns = WordColumns(names, word, tag if file.labelled else None, *marks)
    file.layout, file.columns = "CoNLL-U" if is_conllu else "CoNLL", columns.roles()
    is_numbered = word > 0 and _counts_words([(place, cells[:1]) for place, cells in body])
    tags = {cells[-1] for cells in filled if len(cells) == width}

    def rows() -> Iterator[Row]:
        for number, line, cells in islice(_lines(file), heading + 1, None):
            if heading >= 0 and cells == first[heading][1]:  # joined files repeat their header
                cells = []
            elif cells and is_numbered and (line.startswith("#") or _NOT_A_WORD.fullmatch(cells[0])):
                continue
            elif cells and len(cells) != width:
                cells = _mended(line, cells, columns, tags, file.source.place(number), bool(keys))
            yield file.source.place(number), cells

    return sentences(rows(), columns)


def _mended(
    line: str, cells: list[str], columns: WordColumns, tags: set[str], place: str, is_named: bool
) -> list[str]:
    """Put back a word that is a space, or empty cells at the row's end. Refuse a row of any other width."""
    width, is_spaced = len(columns.names), "\t" not in line
    has_gap = line.startswith(" ") if columns.word == 0 else "   " in line
    if is_spaced and has_gap and len(cells) == width - 1 and (cells[-1] in tags or is_entity_tag(cells[-1])):
        return [*cells[: columns.word], " ", *cells[columns.word :]]
    has_all = len(cells) > max(columns.word, columns.tag or 0)
    if has_all and (columns.tag is None or (is_named and not is_spaced and len(cells) < width)):
        return cells + [""] * (width - len(cells))
    raise InputError(f"{place}: expected {width} columns, from the word to its tag, but found {len(cells)}.")


def _lines(file: DataFile) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each line's number, text and cells, without the comments. A sentence break has no cells."""
    starts_sentence = True
    for number, line in file.source.numbered_lines():
        cells = _cells(line)
        if cells and starts_sentence and _COMMENT.match(line) and not _is_hash_word(cells):
            continue
        cells = [] if cells[:1] == ["-DOCSTART-"] else cells
        starts_sentence = not cells or (starts_sentence and _is_named_row(file, cells))
        yield number, line, cells


def _first_rows(file: DataFile) -> list[Row]:
    rows, size = [], 0
    for number, line, cells in islice(_lines(file), _FIRST_ROWS):
        rows.append((file.source.place(number), cells))
        if (size := size + len(line)) > 200 * _FIRST_ROWS:
            break
    return rows


def _cells(line: str) -> list[str]:
    # Not `split()`: an ideographic or a no-break space may be the word itself.
    line = line[:100_000].rstrip(" \t")
    cells = line.split("\t") if "\t" in line else re.findall("[^ ]+", line)
    return [cell.strip(" ") for cell in cells] if line.strip() else []


def _is_hash_word(cells: list[str]) -> bool:
    """Tell the word `#` from a comment. In CoNLL-2003 it has several columns of tags after it."""
    return cells[0] == "#" and is_entity_tag(cells[-1])


def _is_named_row(file: DataFile, cells: list[str]) -> bool:
    """Tell whether the row has a name for the words, and one for the tags."""
    keys = [column_key(cell) for cell in cells]
    word = _find(keys, file.task.text[0], WORD_HEADINGS)
    return word is not None and _find(keys, file.task.label, TAG_HEADINGS) not in (None, word)


def _find(keys: Sequence[str], name: str, usual: Sequence[str]) -> int | None:
    return next((keys.index(key) for key in (column_key(name), *usual) if key in keys), None)


def _heading(file: DataFile, rows: list[Row]) -> int:
    """Find the header among the first rows, or give -1."""
    filled = [index for index, (_, cells) in enumerate(rows) if cells]
    named = [index for index in filled[:_TITLE_ROWS] if _is_named_row(file, rows[index][1])]
    titles = [rows[index][1] for index in filled if named and index < named[0]]
    if named and not any(len(cells) == len(rows[named[0]][1]) for cells in titles):
        return named[0]
    if len(filled) < 3:
        return -1
    first, *others = (rows[index][1] for index in filled)
    if not file.labelled and column_key(file.task.text[0]) in map(column_key, first):
        return -1 if any(cell in file.task.labels for cell in first) else filled[0]
    # One with other names shows above a column of numbers or of entity tags.
    for column, name in enumerate(first):
        values = [cells[column] for cells in others if len(cells) == len(first)]
        is_number = column == 0 and len(first) > 1 + file.labelled
        fits: Callable[[str], object] = _NUMBER.fullmatch if is_number else is_entity_tag
        if len(values) > 1 and not fits(name) and name not in file.task.labels and all(map(fits, values)):
            return filled[0]
    return -1


def _keys(file: DataFile, header: list[str], rows: list[list[str]], width: int) -> list[str]:
    """Name the columns, from the header, the task or the standard. Give nothing if none of them does."""
    task = file.task
    declared = re.match(r"# ?global\.columns ?= ?(.+)", file.first_lines[0])
    unlabelled = [name for name in task.columns if file.labelled or name != task.label]
    given = [names for names in (task.columns, unlabelled) if len(names) == width]
    keys = [column_key(name) for name in header]
    if _find(keys, task.text[0], WORD_HEADINGS) is not None:
        return keys
    names = given[0] if given else declared[1].split() if declared else _CONLLU if _is_conllu(rows) else ()
    return [column_key(name) for name in names]


def _is_conllu(rows: list[list[str]]) -> bool:
    words = [cells for cells in rows if not cells[0].startswith("#")]
    fitting = sum(len(cells) == len(_CONLLU) and bool(_NUMBER.fullmatch(cells[0])) for cells in words)
    return 2 * fitting > len(words)


def _choose(file: DataFile, keys: list[str], rows: list[Row]) -> tuple[int, int | None]:
    """Choose the column of the words and, if it is needed, that of the tags."""
    task, filled = file.task, [cells for _, cells in rows if cells]
    if keys:
        is_default = task.label == type_of(task).label_column
        word = _find(keys, task.text[0], WORD_HEADINGS)
        tag = _find(keys, task.label, (*TAG_HEADINGS, *["upos"] * is_default))
        tag = 1 - word if tag is None and word is not None and len(keys) == 2 else tag
        if word is None or (tag is None and file.labelled):
            missing = task.text[0] if word is None else task.label
            raise InputError(
                f"{file.source.name}: there is no column {missing!r}, only {listing(keys)}. "
                "Choose among them with the task's `text` and `label`."
            )
        return word, tag
    if not filled:
        return 0, 1
    width, word = len(filled[0]), 0
    while word < width - 1 - file.labelled and _is_a_mark([(p, cells[word : word + 1]) for p, cells in rows]):
        word += 1
    place = next(place for place, cells in rows if cells)
    if _counts_words([(p, cells[word : word + 1]) for p, cells in rows]) and len(filled) > 3:
        raise InputError(
            f"{place}: column {word + 1} has row numbers, where the words should be. {_NAME_THEM}"
        )
    if not file.labelled:
        return word, None
    later = range(word + 1, width)
    entities = [n for n in later if 10 * sum(is_entity_tag(cells[n]) for cells in filled) > 7 * len(filled)]
    if len(later) == 1 or (word == 0 and (not entities or entities[-1] == width - 1)):
        return word, width - 1
    if word and len(entities) == 1:
        return word, entities[0]
    raise InputError(f"{place}: it is not certain which of {listing(filled[0])} is the tag. {_NAME_THEM}")


def _is_a_mark(column: list[Row]) -> bool:
    """Tell whether a column has numbers, or the names of sentences or documents, and so not words."""
    values = [cells[0] for _, cells in column if cells]
    if all(_NUMBER.fullmatch(value) for value in values):
        return True
    if not has_gaps(column):
        return names_sentences(values)
    own = _by_sentence(column)
    return len(values) >= 2 * len(own) and all(len(set(filter(None, each))) == 1 for each in own)


def _counts_words(column: list[Row]) -> bool:
    """Tell whether a column numbers the words, from 0 or 1."""
    values = [cells[0] for _, cells in column if cells and not cells[0].startswith("#")]
    if not values or not all(_NUMBER.fullmatch(value) for value in values):
        return False
    numbers = [int(value) for value in values if value.isdecimal()]
    return numbers[:1] in ([0], [1]) and all(b in (a + 1, numbers[0]) for a, b in pairwise(numbers))


def _by_sentence(column: list[Row]) -> list[list[str]]:
    groups = groupby(column, key=lambda row: bool(row[1]))
    return [[cells[0] for _, cells in rows] for is_filled, rows in groups if is_filled]
