"""Scores a task's predictions by the metrics that it names."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ernie_pt.errors import InputError
from ernie_pt.tasks import metrics
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.predictions import Prediction
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.entities import find_entities, marks_entities

_CLASS_METRICS = ("acc", "accuracy", "f1", "precision", "recall", "f1mac", "f1mic", "mcc", "auc", "cmat")
METRICS = {
    "classification": _CLASS_METRICS,
    "regression": ("pearson", "spearman"),
    "ranking": ("top1", "mrr", *_CLASS_METRICS),
    "tagging": ("f1", "precision", "recall", "seqeval", "acc", "accuracy", "f1mac", "f1mic", "mcc", "cmat"),
    "span": ("em", "f1", "emf1"),
}
_DEFAULTS = {
    "classification": ("acc",),
    "regression": ("pearson", "spearman"),
    "ranking": ("top1", "mrr"),
    "tagging": ("f1", "precision", "recall"),
    "span": ("f1", "em"),
}
_EXPANSIONS = {"seqeval": ("seqeval", "precision", "recall"), "emf1": ("emf1", "em", "f1"), "cmat": ()}
_NEED_TWO_CLASSES = ("f1", "precision", "recall", "auc")


def metric_names(task: Task) -> list[str]:
    """The scores that the task reports, with the one that stands for it first."""
    names = [each for name in task.metrics for each in _EXPANSIONS.get(name, (name,))]
    for name in names:
        if name not in METRICS[task.task_type]:
            raise InputError(f"{task.name}: {name!r:.40} is not a metric of {task.task_type}.")
        if task.task_type == "classification" and name in _NEED_TWO_CLASSES and len(task.labels) != 2:
            raise InputError(
                f"{task.name}: the metric {name} needs two classes, but there are {len(task.labels)}. "
                "Use acc, f1mac or mcc."
            )
    if not names and task.task_type == "tagging" and not marks_entities(task.labels):
        return ["acc"]
    return list(dict.fromkeys(names or _DEFAULTS[task.task_type]))


def metric_key(dataset: str, metric: str) -> str:
    """A score's name in metrics.jsonl."""
    return f"eval_{dataset}_{metric}".lower()


def score(dataset: Dataset, predictions: Sequence[Prediction]) -> dict[str, float]:
    """Times 100."""
    values = _SCORERS[dataset.task.task_type](dataset, predictions)
    return {name: 100 * values["acc" if name == "accuracy" else name] for name in metric_names(dataset.task)}


def confusion_matrix(dataset: Dataset, predictions: Sequence[Prediction]) -> list[list[int]]:
    """For classification: a row for each true label, and a column for each predicted one."""
    matrix = np.zeros([len(dataset.task.labels)] * 2, np.int64)
    np.add.at(matrix, _classes(dataset, predictions), 1)
    return matrix.tolist()


def _classes(dataset: Dataset, predictions: Sequence[Prediction]) -> tuple[list[int], list[int]]:
    ids = {label: index for index, label in enumerate(dataset.task.labels)}
    return [ids[each.label] for each in dataset.examples], [ids[each["label"]] for each in predictions]


def _classification(dataset: Dataset, predictions: Sequence[Prediction]) -> dict[str, float]:
    labels, (truth, predicted) = dataset.task.labels, _classes(dataset, predictions)
    area = metrics.auc(np.equal(truth, 1), [each["scores"][labels[1]] for each in predictions])
    return metrics.class_scores(truth, predicted, len(labels)) | {"auc": area}


def _regression(dataset: Dataset, predictions: Sequence[Prediction]) -> dict[str, float]:
    truth, values = [each.label for each in dataset.examples], [each["score"] for each in predictions]
    return {"pearson": metrics.pearson(truth, values), "spearman": metrics.spearman(truth, values)}


def _ranking(dataset: Dataset, predictions: Sequence[Prediction]) -> dict[str, float]:
    """`top1` and `mrr` are over the queries that have a relevant candidate; the others, over candidates."""
    truth, chosen, scores, ranks = [], [], [], []
    for example, prediction in zip(dataset.examples, predictions, strict=True):
        relevances, order = (
            np.array(example.label),
            np.argsort(np.negative(prediction["scores"]), kind="stable"),
        )
        is_best = (relevances == relevances.max()) & (relevances > 0)
        truth += (relevances > 0).tolist()
        chosen += [index == order[0] for index in range(len(order))]
        scores += prediction["scores"]
        ranks += (1 + np.flatnonzero(is_best[order])[:1]).tolist()
    return metrics.class_scores(truth, chosen, 2) | {
        "auc": metrics.auc(truth, scores),
        "top1": ranks.count(1) / len(ranks) if ranks else math.nan,
        "mrr": sum(1 / rank for rank in ranks) / len(ranks) if ranks else math.nan,
    }


def _tagging(dataset: Dataset, predictions: Sequence[Prediction]) -> dict[str, float]:
    """`precision`, `recall` and `f1` are over entities; the others, over words."""
    ids = {label: index for index, label in enumerate(dataset.task.labels)}
    rows = [each.label for each in dataset.examples], [each["tags"] for each in predictions]
    true_ids, predicted_ids = ([ids[tag] for row in side for tag in row] for side in rows)
    actual, guessed = (
        {(number, entity) for number, row in enumerate(side) for entity in find_entities(row)}
        for side in rows
    )
    entities = metrics.overlap_scores(len(actual & guessed), len(guessed), len(actual))
    return metrics.class_scores(true_ids, predicted_ids, len(ids)) | entities | {"seqeval": entities["f1"]}


def _span(dataset: Dataset, predictions: Sequence[Prediction]) -> dict[str, float]:
    pairs = [
        metrics.answer_scores(prediction["answer"], [text for text, _ in example.label])
        for example, prediction in zip(dataset.examples, predictions, strict=True)
    ]
    exact, overlap = np.mean(pairs, axis=0).tolist()
    return {"em": exact, "f1": overlap, "emf1": (exact + overlap) / 2}


_SCORERS: dict[str, Callable[[Dataset, Sequence[Prediction]], dict[str, float]]] = {
    "classification": _classification,
    "regression": _regression,
    "ranking": _ranking,
    "tagging": _tagging,
    "span": _span,
}
