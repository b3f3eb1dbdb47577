"""Texts whose entities are given by offsets, as doccano, Label Studio, spaCy and CLUENER write them."""

import logging
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example, as_id
from ernie_pt.tasks.features import require_readable_whole
from ernie_pt.tasks.readers.base import DataFile, Passes
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.table import type_of
from ernie_pt.tasks.types.words import CUTS, has_chinese, word_spans
from ernie_pt.text.source import Record, column_key
from ernie_pt.text.values import as_list, as_text

logger = logging.getLogger(__name__)

_ENTITY_COLUMNS = ("label", "labels", "entities", "spans")
_IS_ANNOTATED = "annotated in label studio"
_PARTS = (
    ("start", "start_offset", "start_idx", "start_index", "begin"),
    ("end", "end_offset", "end_idx", "end_index"),
    ("label", "labels", "type", "entity_type", "tag"),
    ("text", "entity", "mention"),
)
"""The keys of an entity's start, end, type and text."""
_OVERLAPS = "entities overlap a longer or an earlier one, and are left out, since a word has only one tag"
_IN_A_WORD = (
    "entities start or end inside a word, which is cut there. If their ends are counted as their last "
    "characters, give the task `end_included: true`"
)


class _Entity(NamedTuple):
    start: int
    end: int
    type: str


def matches(file: DataFile) -> bool:
    """Tell whether the records have entities with offsets, or are bare texts under the usual name."""
    if not (file.is_for_tagging and file.first_records):
        return False
    text, label = _columns(file)
    is_bare = not file.labelled and text == "text" and file.task.text[0] not in file.first_records[0]
    return bool(text and (label or is_bare or _IS_ANNOTATED in _flat(file.first_records[0])))


def read(file: DataFile) -> Iterator[Example]:
    """Cut each text into words, and tag them in BIO. A text to predict is cut without its entities."""
    task, (text, label) = file.task, _columns(file)
    records = Passes(lambda: (_flat(each) for each in file.open_records(verbatim=True) or ()))
    if file.labelled and "offsets" not in file.layout:
        file.layout += ", with entities as offsets"
    file.columns |= {"text": repr(text)} | ({"entities": repr(label or "label")} if file.labelled else {})
    id_column, _ = file.survey(records)
    texts = [_flat(record).get(text) for record in file.first_records or ()]
    is_chinese = 2 * sum(isinstance(each, str) and has_chinese(each) for each in texts) > len(texts)
    cut, unlabelled = task.cut or ("characters" if is_chinese else "words"), []
    for number, record in enumerate(records):
        id_ = as_id(record[id_column], record.place) if id_column else number
        if not file.labelled:
            bare = Record(record.place, {column_key(task.text[0]): record[text]})
            yield from type_of(task).read_examples(task, [bare], [id_], False)
        elif record.get(_IS_ANNOTATED) is False:
            unlabelled.append(record.place)
        else:
            yield _tagged(
                Example(id_, record.place, []), record[text], record.get(label or "label"), cut, task
            )
    if unlabelled:
        logger.warning(
            "%s has no annotation, and is left out. Rows like this: %d.", unlabelled[0], len(unlabelled)
        )


def _columns(file: DataFile) -> tuple[str, str]:
    """Find the column of the texts, and one that has entities with offsets. Either may be empty."""
    task = file.task
    records = [_flat(record) for record in file.first_records or ()]
    own = records[0].get(task.text[0])
    is_usable = own is not None and not (isinstance(own, list) and own and isinstance(own[0], dict))
    text = task.text[0] if is_usable else "text" if "text" in records[0] else ""
    labels = [task.label] if any(task.label in record for record in records) else _ENTITY_COLUMNS
    found = (
        name for name in labels if any(_has_offsets(record.get(name), record.place) for record in records)
    )
    return text, next(found, "")


def _has_offsets(value: Any, place: str) -> bool:
    if isinstance(value, dict):
        return bool(value)
    items = as_list(value, place) if isinstance(value, list | str) else None
    return bool(items and isinstance(items[0], list | dict))


def _flat(record: Record) -> Record:
    """Lift the text and the entities out of a task of Label Studio's full export."""
    data, annotations = record.get("data"), record.get("annotations")
    if not (isinstance(data, dict) and isinstance(annotations, list)):
        return record
    done = [each for each in annotations if isinstance(each, dict) and not each.get("was_cancelled")]
    results = done[-1].get("result") if done else None
    values = (
        [each.get("value") for each in results if isinstance(each, dict)] if isinstance(results, list) else []
    )
    entities = [value for value in values if isinstance(value, dict) and "labels" in value]
    lifted = {_IS_ANNOTATED: bool(done), "label": entities} | ({"id": record["id"]} if "id" in record else {})
    return Record(record.place, Record.of(record.place, data.items()).values | lifted)


def _tagged(example: Example, text: Any, marked: Any, cut: str, task: Task) -> Example:
    place, doubts = example.place, []
    words = [as_text(word, place) for word in text] if isinstance(text, list) else None
    if words is None:
        text = example.sentence = as_text(text, place)
        require_readable_whole(text, place)
    found = {_entity(item, text, task.end_included, place) for item in _items(marked, place)}
    kept: list[_Entity] = []
    is_taken = bytearray(len(text))
    for entity in sorted(found, key=lambda each: (each.start - each.end, each)):
        if any(is_taken[entity.start : entity.end]):
            doubts.append((_OVERLAPS, f"{''.join(text[entity.start : entity.end])} as {entity.type}"))
        else:
            kept.append(entity)
            is_taken[entity.start : entity.end] = b"\1" * (entity.end - entity.start)
    starts, ends = {each.start: each for each in kept}, {each.end for each in kept}
    spans: list[tuple[int, int]] = []
    if words is None:
        for start, end in word_spans(text, CUTS[cut](text)):
            inner = [edge for edge in range(start + 1, end) if edge in starts or edge in ends]
            spans += pairwise([start, *inner, end])
            if inner and not has_chinese(text[start:end]):
                doubts.append((_IN_A_WORD, text[start:end]))
        words = [text[start:end] for start, end in spans]
    else:  # the offsets count words
        spans = list(pairwise(range(len(words) + 1)))
    tags, current = [], _Entity(0, 0, "")
    for start, _ in spans:
        current = starts.get(start, current)
        tags.append(
            f"{'B' if start == current.start else 'I'}-{current.type}" if start < current.end else "O"
        )
    example.texts, example.label, example.doubts = words, tags, doubts
    return example


def _items(marked: Any, place: str) -> list[Any]:
    """List the entities as the file has them."""
    if marked in (None, ""):
        return []
    if isinstance(marked, dict) and isinstance(marked.get("entities"), list):  # spaCy's training data
        return marked["entities"]
    if isinstance(marked, dict):  # CLUENER's: by type, and then by text
        try:
            return [
                {"start": start, "end": end, "type": kind, "text": quote}
                for kind, quotes in marked.items()
                for quote, spans in (quotes or {}).items()
                for start, end in spans or ()
            ]
        except (AttributeError, TypeError, ValueError):
            return [marked]
    items = as_list(marked, place)
    return [marked] if items is None else items


def _entity(item: Any, text: str | list[Any], end_included: bool, place: str) -> _Entity:
    """Read one entity. If it quotes its text, that settles how its offsets are counted."""
    if isinstance(item, dict):
        parts = [next((item[key] for key in keys if key in item), None) for keys in _PARTS]
    else:
        parts = [*item, None] if isinstance(item, list) and len(item) == 3 else [None] * 4
    start, end, kind, quote = parts
    kind = kind[0] if isinstance(kind, list) and len(kind) == 1 else kind
    if type(start) is not int or type(end) is not int or not isinstance(kind, str | int) or kind == "":
        raise InputError(f'{place}: expected an entity such as [0, 3, "PER"], but found {item!r:.80}.')
    if isinstance(quote, str) and isinstance(text, str):
        start, end = _quoted_span(text, start, end, quote, place)
    else:
        end += end_included
    if not 0 <= start < end <= len(text):
        raise InputError(
            f"{place}: the entity {item!r:.80} is not within the text, whose length is {len(text)}. "
            "The task's `end_included` says whether an end is the entity's last character."
        )
    if isinstance(text, str):
        whole = text[start:end]
        if not whole.strip():
            raise InputError(f"{place}: the entity {item!r:.80} covers only spaces. Correct its offsets.")
        start, end = end - len(whole.lstrip()), start + len(whole.rstrip())
    return _Entity(start, end, as_text(kind, place).strip())


def _quoted_span(text: str, start: int, end: int, quote: str, place: str) -> tuple[int, int]:
    quote = quote.replace("\\n", "\n") if quote not in text else quote  # as Label Studio spells a line break
    # A browser counts an emoji as two.
    in_browser = len(text.encode("utf-16-le")[: 2 * max(start, 0)].decode("utf-16-le", "ignore"))
    lengths = {len(quote), len(quote) - 1, len(quote.encode("utf-16-le", "ignore")) // 2}
    for first in (start, in_browser):
        if first >= 0 and text.startswith(quote, first) and end - start in lengths:
            return first, first + len(quote)
    if start >= 0 and text[start:end].strip() == quote.strip():
        return start, end
    raise InputError(
        f"{place}: the entity {quote!r:.40} is said to run from {start} to {end}, but the text has "
        f"{text[start:end]!r:.40} there. Correct its offsets."
    )
