"""Ranking: the best of a query's candidates."""

import logging
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import BY_POSITION, Example, ExampleId, as_id
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.labels import LabelNames, require_one_each
from ernie_pt.tasks.metrics import CLASS_METRICS, auc, class_scores, scores_of_counts
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import MetricGroups, Outputs, Prediction, rounded, softmax
from ernie_pt.tasks.types.rows import RowType
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_numbers, as_text

logger = logging.getLogger(__name__)


class Ranking(RowType):
    """An example's texts are a query and its candidates, and its label is a relevance for each candidate.

    Its one feature has a row for each candidate. The most relevant ones share the target equally.
    A task's `labels` name the grades of relevance, from the lowest.
    """

    text_columns = ("query", "candidate")
    text_counts = (2,)
    takes_labels = True
    problem_type = "regression"  # a pipeline then applies no sigmoid to the score
    loss = "rankce"
    takes_soft_labels = takes_smart = True
    answer_key = "best"
    metrics = ("top1", "mrr", *CLASS_METRICS, "auc", "cmat")
    metric_groups: ClassVar[MetricGroups] = {"cmat": ()}

    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        """Group the records by query. Each is one candidate, or a query with a list of them."""
        examples: dict[Any, Example] = {}
        for number, (record, id_) in enumerate(zip(records, ids, strict=True)):
            place, candidates = record.place, record[task.text[1]]
            query, label = as_text(record[task.text[0]], place), record[task.label] if labelled else None
            if isinstance(candidates, list):
                if type(label) is int and 0 <= label < len(candidates):
                    label = [int(index == label) for index in range(len(candidates))]
                texts = [query, *(as_text(each, place) for each in candidates)]
                examples[None, number] = Example(id_, place, texts, label, list(range(len(candidates))))
                continue
            key = _query_key(task, record)
            if key not in examples:
                examples[key] = Example(key if task.group else BY_POSITION, place, [query], [])
            example = examples[key]
            if example.texts[0] != query:
                raise InputError(f"{place}: the group {key!r:.40} had another query at {example.place}.")
            example.texts.append(as_text(candidates, place))
            example.label.append(label)
            example.candidate_ids = [*example.candidate_ids, id_]
        for example in examples.values():
            if not example.candidate_ids:
                raise InputError(f"{example.place}: the query has no candidates.")
        return list(examples.values())

    def example_key(self, task: Task, record: Record) -> Hashable | None:
        return record.place if isinstance(record[task.text[1]], list) else _query_key(task, record)

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        grades = (grade for example in examples for grade in example.label)
        return Counter(task.labels[int(grade)] if task.labels else f"{grade:g}" for grade in grades)

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        for example in examples:
            require_one_each(example, len(example.candidate_ids), "relevance", "candidate")
        values = [value for example in examples for value in example.label]
        places = [example.place for example in examples for _ in example.label]
        if task.labels:
            names = LabelNames(task)
            found = [names.find(as_text(value, at), at) for value, at in zip(values, places, strict=True)]
            values = [task.labels.index(name) for name in found]
        numbers = iter(as_numbers(values, places))
        for example in examples:
            example.label = [next(numbers) for _ in example.label]

    def warn_of_training_data(self, task: Task, examples: Sequence[Example]) -> None:
        if flat := sum(min(example.label) == max(example.label) for example in examples):
            logger.log(
                logging.WARNING if 2 * flat > len(examples) else logging.INFO,
                "%s of the %s queries of %s have no negative, that is, no candidate below their best, and "
                "teach no order.%s",
                *(f"{flat:,}", f"{len(examples):,}", task.name),
                " To learn from true pairs alone, use `task_type: embedding`." * (2 * flat > len(examples)),
            )

    def shared_texts(self, example: Example) -> Sequence[str]:
        return example.texts[:1]

    def target(self, example: Example, maker: FeatureMaker) -> NDArray[Any]:
        is_best = np.array(example.label) == max(example.label)
        return (is_best / is_best.sum()).astype(np.float32)

    def output_names(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return ("score",)

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        logits, ids = outputs[0][1][:, 0], list(example.candidate_ids)
        return {"best": ids[logits.argmax()], "candidates": ids, "scores": [*map(rounded, softmax(logits))]}

    def as_label(self, prediction: Prediction) -> list[int]:
        best = np.argmax(prediction["scores"])
        return [int(index == best) for index in range(len(prediction["scores"]))]

    def items_from_text(self, pieces: Iterator[str], text_count: int) -> Iterator[Any]:
        """Have each query rank the pieces that follow it."""
        return ((query, [first, *islice(pieces, 2)]) for query, first in zip(pieces, pieces, strict=False))

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return ("top1", "mrr")

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        """Compute `top1` and `mrr` over queries with a relevant candidate, and the rest over candidates."""
        truth, chosen, scores, ranks = [], [], [], []
        for example, prediction in zip(examples, predictions, strict=True):
            relevances = np.array(example.label)
            order = np.argsort(np.negative(prediction["scores"]), kind="stable")
            is_best = (relevances == relevances.max()) & (relevances > 0)
            truth += (relevances > 0).tolist()
            chosen += [index == order[0] for index in range(len(order))]
            scores += prediction["scores"]
            ranks += (1 + np.flatnonzero(is_best[order])[:1]).tolist()
        return class_scores(truth, chosen, 2) | {
            "auc": auc(truth, scores),
            "top1": ranks.count(1) / len(ranks) if ranks else math.nan,
            "mrr": sum(1 / rank for rank in ranks) / len(ranks) if ranks else math.nan,
        }

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Give the expected scores of a random order. The file's order is no baseline: no model sees it."""
        labels = [np.array(example.label) for example in examples]
        total, relevant = sum(map(len, labels)), sum((each > 0).sum() for each in labels)
        hits, chosen = sum((each > 0).mean() for each in labels), len(labels)
        counts = (
            [total - relevant, relevant],
            [total - chosen, chosen],
            [total - relevant - chosen + hits, hits],
        )
        sizes = [(len(each), int((each == each.max()).sum())) for each in labels if each.max() > 0]
        return scores_of_counts(*np.array(counts, np.float64)) | {
            "auc": 0.5,
            "top1": sum(best / size for size, best in sizes) / len(sizes) if sizes else math.nan,
            "mrr": sum(_chance_mrr(*each) for each in sizes) / len(sizes) if sizes else math.nan,
        }

    def is_constant(self, task: Task, predictions: Sequence[Prediction]) -> bool:
        return all(len(set(each["scores"])) == 1 for each in predictions)


def _query_key(task: Task, record: Record) -> ExampleId:
    if task.group:
        return as_id(record[task.group], record.place)
    return as_text(record[task.text[0]], record.place)


def _chance_mrr(size: int, best: int) -> float:
    """Compute the expected reciprocal rank of the first of `best` candidates among `size` in random order."""
    orders = math.comb(size, best)
    return sum(math.comb(size - rank, best - 1) / orders / rank for rank in range(1, size + 1))
