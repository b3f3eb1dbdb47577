"""Tagging: a tag for each word, and the entities that the tags mark."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, ClassVar

import numpy as np

from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import Feature, FeatureMaker, require_readable_whole
from ernie_pt.tasks.labels import LabelNames, require_one_each, sorted_labels, warn_of_like_spellings
from ernie_pt.tasks.metrics import class_scores, overlap_scores, scores_by_class, scores_of_pairs
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import (
    MetricGroups,
    Outputs,
    Prediction,
    TaskType,
    inverse_frequencies,
    rounded,
    softmax,
)
from ernie_pt.tasks.types.entities import find_entities, marks_entities
from ernie_pt.tasks.types.words import CUTS, has_chinese, infer_cut, join_words, word_spans
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_list, as_text
from ernie_pt.tokenizer.algorithms import Encoded

MARKER_TAGS = ("X", "CLS", "SEP")
"""MT-DNN's tags for a word's later pieces and a row's ends. They are trained on if a task has all three."""

_SENTENCES_TO_TELL_THE_CUT = 20_000
_UNKNOWN_CUT = (
    "the model does not record how its training text was cut, so runs of digits and letters stay whole. "
    "If it was trained by character, give --cut characters"
)


class Tagging(TaskType):
    """An example's texts are its words, and its label is their tags. The head reads a word's first piece."""

    text_columns = ("tokens",)
    text_counts = (1,)
    label_column = "tags"
    takes_labels = has_classes = takes_class_weights = True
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
        tags = {tag.strip() for example in examples for tag in example.label} - {""}
        warn_of_like_spellings(task, tags)  # not merged, as case tells some parts of speech apart
        return sorted_labels(task, tags)

    def fit_settings(self, task: Task, examples: Sequence[Example]) -> Task:
        step = len(examples) // _SENTENCES_TO_TELL_THE_CUT + 1
        sentences = [each.texts for each in examples[::step] if not each.tokenised]
        return replace(task, cut=task.cut or (infer_cut(sentences) if sentences else "words"))

    def infer_settings(self, task: Task, predictions: Iterable[Prediction]) -> Task:
        """Tell the cut from the words of the dev sentences."""
        if task.cut:
            return task
        found = (each.get("words") for each in islice(predictions, _SENTENCES_TO_TELL_THE_CUT))
        sentences = [list(map(str, words)) for words in found if isinstance(words, list)]
        return replace(task, cut=infer_cut(sentences)) if sentences else task

    def show_label(self, task: Task, example: Example) -> str:
        return " ".join(f"{word}/{tag}" for word, tag in zip(example.texts, example.label, strict=True))

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        """Count the entities of each type, or else the words of each tag."""
        if marks_entities(task.labels):
            return Counter(kind for each in examples for kind, _, _ in find_entities(each.label, task.labels))
        return Counter(tag for example in examples for tag in example.label)

    def shared_texts(self, example: Example) -> Sequence[str]:
        return [" ".join(example.texts)]

    def balanced_weights(self, task: Task, examples: Sequence[Example]) -> list[float]:
        return inverse_frequencies(task.labels, Counter(tag for example in examples for tag in example.label))

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        names = LabelNames(task)
        for example in examples:
            require_one_each(example, len(example.texts), "tag", "word")
            example.label = [names.find(tag, example.place) for tag in example.label]

    def make_features(self, example: Example, texts: list[Encoded], maker: FeatureMaker) -> list[Feature]:
        if maker.tokenizer.keeps_spaces:  # `texts` lack the space that a word has in its sentence
            return tagged_rows(example, maker.tokenizer.encode_words(example.texts), maker)
        return tagged_rows(example, [ids for ids, _ in texts], maker)

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        logits = np.concatenate([np.zeros((0, len(task.labels))), *(values for _, values in outputs)])
        if has_markers(task):
            logits[:, [task.labels.index(tag) for tag in MARKER_TAGS]] = -np.inf
        tags, chances = [task.labels[index] for index in logits.argmax(axis=1)], softmax(logits).max(axis=1)
        text = join_words(example.texts) if example.sentence is None else example.sentence
        spans, entities = word_spans(text, example.texts), []
        for kind, first, stop in find_entities(tags, task.labels) if marks_entities(task.labels) else []:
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
        actual, guessed = (_entities(task, side) for side in sides)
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

    def details(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, Any]:
        """Score each type of entity, or else each tag."""
        sides = [each.label for each in examples], [each["tags"] for each in predictions]
        if not marks_entities(task.labels):
            pairs = list(zip(*map(chain.from_iterable, sides), strict=True))
            return {"classes": scores_of_pairs(task.labels, pairs)}
        actual, guessed = (_entities(task, side) for side in sides)
        counts = [Counter(kind for kind, *_ in found) for found in (actual & guessed, guessed, actual)]
        return {"classes": scores_by_class(sorted(counts[1] | counts[2]), *counts)}


def _entities(task: Task, rows: Sequence[Sequence[str]]) -> set[tuple[str, int, int, int]]:
    """Find the type, the start, the end and the row's number of each entity."""
    return {(*each, number) for number, row in enumerate(rows) for each in find_entities(row, task.labels)}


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
    is_text = as_list(value, place) is None and "\x02" not in as_text(value, place)
    has_tags = labelled or (is_text and task.label in record and record[task.label] not in (None, ""))
    if is_text and not has_tags:
        return _plain_sentence(task, as_text(value, place), id_, place)
    words, tags = _items(value, place), _items(record[task.label], place) if has_tags else []
    sentence = as_text(value, place) if is_text and not labelled else None
    if is_text and len(words) != len(tags):  # Chinese may have a tag for each character, and no spaces
        cuts = (CUTS[name](as_text(value, place)) for name in ("characters", "characters_and_spaces"))
        words = next((each for each in cuts if len(each) == len(tags)), words)
    return Example(id_, place, words, tags if labelled else None, sentence=sentence)


def _plain_sentence(task: Task, text: str, id_: ExampleId, place: str) -> Example:
    require_readable_whole(text, place)
    example = Example(id_, place, CUTS[task.cut or "words"](text), sentence=text)
    if not task.cut and has_chinese(text) and (runs := [word for word in example.texts if len(word) > 1]):
        example.doubts = [(_UNKNOWN_CUT, runs[0])]
    return example


def _items(value: Any, place: str) -> list[str]:
    """Read the words or the tags of a sentence, from a list or from one text."""
    items = as_list(value, place)
    if items is None:  # ERNIE's and PaddleNLP's data sets put \x02 between words
        text = as_text(value, place)
        return text.split("\x02") if "\x02" in text else text.split()
    return [as_text(item, place) for item in items]
