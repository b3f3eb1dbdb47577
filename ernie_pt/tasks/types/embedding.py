"""Embedding: a vector for each text, so that texts which belong together have a high cosine."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.tasks.embedding.retrieval import RETRIEVAL_METRICS, unit
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.metrics import pearson, spearman
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Outputs, Prediction, TaskType, rounded
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_list, as_numbers, as_text
from ernie_pt.tokenizer.algorithms import Encoded

CORRELATIONS = {"spearman": spearman, "pearson": pearson}
_USUAL_RETRIEVAL_METRICS = ("ndcg@10", "recall@1", "recall@10", "mrr@10")
_NEGATIVES = re.compile(r"(hard )?neg(ative)?s?( ?\d+)?")
_POSITIVES = ("positive", "positives", "pos")
_SCORES = ("score", "label")
_USUAL_PAIRS = (("sentence1", "sentence2"), ("text_a", "text_b"), ("text1", "text2"))
_UNREAD_SCORE = "every row is taken for a true pair, as the task's `label` does not name the column of scores"


class Sides(NamedTuple):
    """The label of a query: how many of the texts after it are positives, and how many negatives."""

    positives: int
    negatives: int


class Embedding(TaskType):
    """An example is a query with its positives and hard negatives or, if the task has a `label`, a pair.

    Each text is a row of its own. A query has a feature for each positive, whose rows are the query, that
    positive and the negatives, and whose target is the `text_key` of each. A pair's target is its score.
    """

    text_columns = ("query", "positive")
    text_counts = (2,)
    label_column = ""
    truncates = True
    head_use = "vectors"
    loss = "contrastive"
    answer_key = "score"
    metrics = (*RETRIEVAL_METRICS, *CORRELATIONS)

    def other_layouts(self, task: Task) -> list[Task]:
        """Let any task be scored on queries or on scored pairs, under their usual names."""
        queries = [(query, positive) for query in (task.text[0], "query", "text") for positive in _POSITIVES]
        layouts = [(text, "") for text in queries] + [(text, s) for text in _USUAL_PAIRS for s in _SCORES]
        return [replace(task, text=text, label=label, group="") for text, label in layouts]

    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        read = _query if labelled and not task.label else _texts
        return [read(task, record, id_, labelled) for record, id_ in zip(records, ids, strict=True)]

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        pairs = [example for example in examples if not isinstance(example.label, Sides)]
        scores = as_numbers([each.label for each in pairs], [each.place for each in pairs])
        for example, score in zip(pairs, scores, strict=True):
            example.label = score

    def fit_settings(self, task: Task, examples: Sequence[Example]) -> Task:
        if task.label and len({example.label for example in examples}) == 1:
            raise InputError(
                f"Every pair of {task.name} has the score {examples[0].label!r:.40}, so none can be ranked "
                "above another. If they are all true pairs, leave `label` out."
            )
        return task

    def shared_texts(self, example: Example) -> Sequence[str]:
        return example.texts[:1] if isinstance(example.label, Sides) else example.texts

    def make_features(self, example: Example, texts: list[Encoded], maker: FeatureMaker) -> list[Feature]:
        rows = [ids for ids, _ in texts]
        if not isinstance(example.label, Sides):
            feature = feature_of(rows, maker)
            if maker.training and example.label is not None:
                feature.target = np.array([example.label], np.float32)
            return [feature]
        end = 1 + example.label.positives
        return [feature_of([rows[0], positive, *rows[end:]], maker) for positive in rows[1:end]]

    def show_label(self, task: Task, example: Example) -> str:
        if not isinstance(example.label, Sides):
            return f"{example.label:g} with {example.texts[1]}"
        count = example.label.negatives
        return f"({count} hard negative{'s' * (count != 1)}) {example.texts[1]}"

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        sides = [example.label for example in examples if isinstance(example.label, Sides)]
        positives, negatives = (sum(each[side] for each in sides) for side in (0, 1))
        return +Counter({"positives": positives, "hard negatives": negatives})

    def output_names(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return ()

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        def cosine(width: int | None) -> float:
            first, second = unit(outputs[0][1], width)
            return rounded(first @ second)

        return {"score": cosine(None)} | {at_width("score", width): cosine(width) for width in task.widths}

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return tuple(CORRELATIONS) if task.label else _USUAL_RETRIEVAL_METRICS

    def metric_names(self, task: Task) -> list[str]:
        """List the scores at the full width, and then the main one at each nested width."""
        names = super().metric_names(task)
        return names + [at_width(names[0], width) for width in task.widths]

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        """Correlate the cosines of pairs with their scores. Queries are scored by their `Search`."""
        truth = [example.label for example in examples]
        return {
            at_width(name, width): correlate(truth, [each[at_width("score", width)] for each in predictions])
            for name, correlate in CORRELATIONS.items()
            for width in (None, *task.widths)
        }

    def is_constant(self, task: Task, predictions: Sequence[Prediction]) -> bool:
        return len({each.get("best", each.get("score")) for each in predictions}) == 1


def at_width(name: str, width: int | None) -> str:
    """Name a score, or a key of a prediction, for vectors that are cut to `width`."""
    return f"{name}_width{width}" if width else name


def feature_of(texts: Sequence[Sequence[int]], maker: FeatureMaker) -> Feature:
    """Make a feature with a row for each text, truncated to fit. For training, the target is their keys."""
    room = maker.room(pair=False)
    feature = maker.join([(ids[:room], ()) for ids in texts])
    feature.is_cut = any(len(ids) > room for ids in texts)
    if maker.training:
        feature.target = np.array([text_key(ids[:room]) for ids in texts], np.int64)
    return feature


def text_key(ids: Sequence[int]) -> int:
    """Hash a text's tokens, so that texts which the model cannot tell apart count as one."""
    digest = hashlib.blake2b(np.asarray(ids, "<i4").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _texts(task: Task, record: Record, id_: ExampleId, labelled: bool) -> Example:
    texts = [as_text(record[name], record.place) for name in task.text]
    return Example(id_, record.place, texts, as_text(record[task.label], record.place) if labelled else None)


def _query(task: Task, record: Record, id_: ExampleId, labelled: bool) -> Example:
    place, query = record.place, as_text(record[task.text[0]], record.place)
    positives = _listed(record[task.text[1]], place)
    if not query.strip() or not positives:
        empty = task.text[bool(query.strip())]
        raise InputError(f"{place}: {empty!r} is empty. Fill it in, or delete the row.")
    columns = [name for name in task.negatives if name in record]
    columns = columns if task.negatives else list(filter(_NEGATIVES.fullmatch, record.values))
    negatives = [text for name in columns for text in _listed(record[name], place)]
    unread = [name for name in _SCORES if name in record and task.text[1].lower() not in _POSITIVES]
    return Example(
        id_,
        place,
        [query, *positives, *negatives],
        Sides(len(positives), len(negatives)),
        doubts=[(_UNREAD_SCORE, f"{name}: {record[name]}") for name in unread[:1]],
    )


def _listed(value: Any, place: str) -> list[str]:
    """Read a text or a list of texts, less the empty and the repeated ones."""
    items = as_list(value, place)
    texts = (as_text(item, place) for item in ([value] if items is None else items))
    return list(dict.fromkeys(text for text in texts if text.strip()))
