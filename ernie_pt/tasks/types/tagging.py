"""Tagging: a tag for each word, and the entities that the tags mark."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice, pairwise
from typing import Any, ClassVar

import numpy as np

from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.labels import LabelNames, require_one_each, sorted_labels
from ernie_pt.tasks.metrics import class_scores, overlap_scores
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import MetricGroups, Outputs, Prediction, TaskType, rounded, softmax
from ernie_pt.tasks.types.entities import find_entities, marks_entities
from ernie_pt.text.characters import CHINESE
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_list, as_text
from ernie_pt.tokenizer.algorithms import Encoded

MARKER_TAGS = ("X", "CLS", "SEP")
"""MT-DNN's tags for a word's later pieces and a row's ends. They are trained on if a task has all three."""

_WORD = re.compile(rf"[{CHINESE}]|(?:[^\W_{CHINESE}]|[\u0300-\u036f])+|\S")
_WIDE = re.compile(f"[{CHINESE}\u3000-\u303f\uff00-\uffef]")


class Tagging(TaskType):
    """An example's texts are its words, and its label is their tags. The head reads a word's first piece."""

    text_columns = ("tokens",)
    text_counts = (1,)
    label_column = "tags"
    takes_labels = has_classes = True
    long_examples_are = "split"
    head_use = "tagging"
    loss = "seqce"
    answer_key = "tags"
    metrics = ("f1", "precision", "recall", "seqeval", "acc", "accuracy", "f1mac", "f1mic", "mcc", "cmat")
    metric_groups: ClassVar[MetricGroups] = {"seqeval": ("seqeval", "precision", "recall"), "cmat": ()}

    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        return [_sentence(task, record, id_, labelled) for record, id_ in zip(records, ids, strict=True)]

    def find_labels(self, task: Task, examples: Sequence[Example]) -> tuple[str, ...]:
        return sorted_labels(task, {tag.strip() for example in examples for tag in example.label} - {""})

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        names = LabelNames(task)
        for example in examples:
            require_one_each(example, len(example.texts), "tag", "word")
            example.label = [names.find(tag, example.place) for tag in example.label]

    def make_features(self, example: Example, texts: list[Encoded], maker: FeatureMaker) -> list[Feature]:
        return tagged_rows(example, [ids for ids, _ in texts], maker)

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        logits = np.concatenate([np.zeros((0, len(task.labels))), *(values for _, values in outputs)])
        if has_markers(task):
            logits[:, [task.labels.index(tag) for tag in MARKER_TAGS]] = -np.inf
        tags, chances = [task.labels[index] for index in logits.argmax(axis=1)], softmax(logits).max(axis=1)
        text = _join_words(example.texts) if example.sentence is None else example.sentence
        spans, entities = _word_spans(text, example.texts), []
        for kind, first, stop in find_entities(tags) if marks_entities(task.labels) else []:
            start, end, chance = spans[first][0], spans[stop - 1][1], rounded(chances[first:stop].mean())
            entities.append(
                {"type": kind, "text": text[start:end], "start": start, "end": end, "score": chance}
            )
        return {"text": text, "words": example.texts, "tags": tags, "entities": entities}

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return ("f1", "precision", "recall") if marks_entities(task.labels) else ("acc",)

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        """Compute `precision`, `recall` and `f1` over entities, and the rest over words."""
        ids = {label: index for index, label in enumerate(task.labels)}
        sides = [each.label for each in examples], [each["tags"] for each in predictions]
        true_ids, predicted_ids = ([ids[tag] for row in side for tag in row] for side in sides)
        actual, guessed = (
            {(number, entity) for number, row in enumerate(side) for entity in find_entities(row)}
            for side in sides
        )
        entities = overlap_scores(len(actual & guessed), len(guessed), len(actual))
        return class_scores(true_ids, predicted_ids, len(ids)) | entities | {"seqeval": entities["f1"]}

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Score the commonest tag of the training examples on every word."""
        counts = Counter(tag for example in train for tag in example.label)
        tag = max(task.labels, key=counts.__getitem__)
        return self.measure(task, examples, [{"tags": [tag] * len(each.label)} for each in examples])

    def is_constant(self, task: Task, predictions: Sequence[Prediction]) -> bool:
        return len({tag for each in predictions for tag in each["tags"]}) <= 1


def has_markers(task: Task) -> bool:
    """Tell whether the task's labels include all of `MARKER_TAGS`."""
    return all(tag in task.labels for tag in MARKER_TAGS)


def tagged_rows(example: Example, words: Sequence[Sequence[int]], maker: FeatureMaker) -> list[Feature]:
    """Lay out the pieces of each word in as many rows as it takes, so that every word gets a tag."""
    room = maker.room(pair=False)
    rows: list[list[Sequence[int]]] = []
    used = room
    for word in words:
        word = word[:room] or [maker.tokenizer.unk_id]  # a control character has no piece
        if used + len(word) > room:
            rows.append([])
            used = 0
        rows[-1].append(word)
        used += len(word)
    tags = iter(example.label if maker.training else ())
    return [_tagged_row(row, list(islice(tags, len(row))), len(rows) > 1, maker) for row in rows]


def _tagged_row(words: list[Sequence[int]], tags: list[str], is_cut: bool, maker: FeatureMaker) -> Feature:
    feature = maker.join([(list(chain(*words)), [])])
    starts = np.cumsum([maker.template.first_start, *map(len, words[:-1])], dtype=np.int32)
    feature.reads, feature.is_cut = starts, is_cut
    if maker.training:
        feature.target = np.array([maker.label_ids[tag] for tag in tags])
    if maker.training and has_markers(maker.task):
        inner, first, last = (maker.label_ids[tag] for tag in MARKER_TAGS)
        target = np.full(feature.lengths[0], inner)
        target[0], target[-1], target[starts] = first, last, feature.target
        feature.reads, feature.target = np.arange(len(target), dtype=np.int32), target
    return feature


def _sentence(task: Task, record: Record, id_: ExampleId, labelled: bool) -> Example:
    place, value = record.place, record[task.text[0]]
    if not labelled and as_list(value, place) is None and "\x02" not in as_text(value, place):
        sentence = as_text(value, place)
        is_spaced = task.label in record  # beside its tags, a sentence has spaces between all its words
        words = sentence.split() if is_spaced else _WORD.findall(sentence)
        return Example(id_, place, words, sentence=sentence)
    return Example(id_, place, _items(value, place), _items(record[task.label], place) if labelled else None)


def _items(value: Any, place: str) -> list[str]:
    """Read the words or the tags of a sentence, from a list or from one text."""
    items = as_list(value, place)
    if items is None:  # ERNIE's and PaddleNLP's data sets put \x02 between words
        text = as_text(value, place)
        return text.split("\x02") if "\x02" in text else text.split()
    return [as_text(item, place) for item in items]


def _join_words(words: list[str]) -> str:
    """Put spaces between words, except beside Chinese and between its single characters."""
    is_by_character = all(len(word) == 1 for word in words) and any(map(_WIDE.match, words))
    parts = words[:1]
    for before, word in pairwise(words):
        is_tight = is_by_character or _WIDE.match(before[-1:]) or _WIDE.match(word)
        parts.append(word if is_tight else f" {word}")
    return "".join(parts)


def _word_spans(text: str, words: list[str]) -> list[tuple[int, int]]:
    """Find the start and the end of each word in the text."""
    spans, end = [], 0
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        spans.append((start, end))
    return spans
