"""The metrics that task types score with, as fractions. One that the data leaves undefined is NaN."""

import math
import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_pt.text.characters import CHINESE

CLASS_METRICS = ("acc", "accuracy", "f1", "precision", "recall", "f1mac", "f1mic", "mcc")
"""The keys of `class_scores`."""

_WIDE_PUNCTUATION = "".join(chr(ord(mark) + 0xFEE0) for mark in string.punctuation)
_CHINESE_PUNCTUATION = "、。〈〉《》「」『』【】〔〕〖〗〜“”‘’…—·•・"
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}{_WIDE_PUNCTUATION}{_CHINESE_PUNCTUATION}]")
_ANSWER_TOKEN = re.compile(rf"[{CHINESE}]|[^\s{CHINESE}]+")


def metric_key(dataset: str, metric: str) -> str:
    """Name a score as metrics.jsonl does."""
    return f"eval_{dataset}_{metric}".lower()


def class_scores(truth: ArrayLike, predicted: ArrayLike, classes: int) -> dict[str, float]:
    """Score classes: `precision`, `recall` and `f1` for class 1, and `f1mac` over those that occur."""
    truth, predicted = np.asarray(truth, np.int64), np.asarray(predicted, np.int64)
    sides = (truth, predicted, truth[truth == predicted])
    return scores_of_counts(*(np.bincount(side, minlength=classes).astype(np.float64) for side in sides))


def scores_of_counts(
    actual: NDArray[np.float64], guessed: NDArray[np.float64], right: NDArray[np.float64]
) -> dict[str, float]:
    """Compute `class_scores` from how often each class is the true one, the predicted one, and both."""
    total, occurs = float(actual.sum()), actual + guessed > 0
    spread = math.sqrt((total**2 - guessed @ guessed) * (total**2 - actual @ actual))
    return {
        **overlap_scores(right[1], guessed[1], actual[1]),
        **dict.fromkeys(("acc", "accuracy", "f1mic"), _share(right.sum(), total)),
        "f1mac": _share((2 * right[occurs] / (actual + guessed)[occurs]).sum(), occurs.sum()),
        "mcc": _share(right.sum() * total - actual @ guessed, spread),
    }


def overlap_scores(right: float, guessed: float, actual: float) -> dict[str, float]:
    """Compute precision, recall and F1 from the counts of right, guessed and actual items."""
    return {
        "precision": _share(right, guessed),
        "recall": _share(right, actual),
        "f1": _share(2 * right, guessed + actual),
    }


def scores_by_class(
    names: Sequence[str], right: Mapping[str, int], guessed: Mapping[str, int], actual: Mapping[str, int]
) -> dict[str, dict[str, float]]:
    """Give each class its `overlap_scores` as percentages, and the `count` of its actual items."""
    return {
        name: {key: 100 * v for key, v in overlap_scores(right[name], guessed[name], actual[name]).items()}
        | {"count": int(actual[name])}
        for name in names
    }


def scores_of_pairs(names: Sequence[str], pairs: Sequence[tuple[str, str]]) -> dict[str, dict[str, float]]:
    """Compute `scores_by_class` from pairs of a true class and a predicted one."""
    right = Counter(true for true, predicted in pairs if true == predicted)
    return scores_by_class(names, right, Counter(p for _, p in pairs), Counter(t for t, _ in pairs))


def best_threshold(is_positive: NDArray[np.bool_], scores: NDArray[np.float64]) -> float:
    """Find the probability above which to predict for the best F1, half-way between two of the scores."""
    values, group = np.unique(scores, return_inverse=True)
    guessed, right = (np.bincount(group, weights)[::-1].cumsum()[::-1] for weights in (None, is_positive))
    lowest = int(np.argmax(right / (guessed + is_positive.sum())))
    return float(values[lowest] + (values[lowest - 1] if lowest else 0)) / 2


def auc(is_positive: ArrayLike, scores: ArrayLike) -> float:
    """Compute the area under the ROC curve."""
    positive = np.asarray(is_positive, bool)
    count, others = int(positive.sum()), int((~positive).sum())
    if not count or not others:
        return math.nan
    return float(_ranks(scores)[positive].sum() - count * (count + 1) / 2) / (count * others)


def pearson(first: ArrayLike, second: ArrayLike) -> float:
    """Compute the linear correlation."""
    x, y = np.asarray(first, np.float64), np.asarray(second, np.float64)
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else math.nan


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    """Compute the correlation of the ranks."""
    return pearson(_ranks(first), _ranks(second))


def answer_scores(answer: str, truths: Sequence[str]) -> tuple[float, float]:
    """Compute SQuAD's exact match and token F1 against the best truth. A Chinese character is a token."""
    tokens, exact, best = _answer_tokens(answer), False, 0.0
    for truth in [each for each in map(_answer_tokens, truths) if each] or [[]]:
        shared = (Counter(tokens) & Counter(truth)).total()
        exact |= tokens == truth
        best = max(best, 1.0 if tokens == truth else 2 * shared / (len(tokens) + len(truth)))
    return float(exact), best


def _answer_tokens(text: str) -> list[str]:
    return _ANSWER_TOKEN.findall(re.sub(r"\b(a|an|the)\b", " ", _PUNCTUATION.sub("", text.lower())))


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Rank the values from 1. Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
