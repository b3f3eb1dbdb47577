"""Turns a head's outputs into label names, scores, entities and answers."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import MARKER_TAGS, Feature, has_markers
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.entities import find_entities, marks_entities
from ernie_pt.text.characters import CHINESE

Prediction = dict[str, Any]
"""JSON values."""
Logits = NDArray[np.float32]
"""Of one feature: [reads, outputs]."""
_Outputs = list[tuple[Feature, Logits]]

_WIDE = re.compile(f"[{CHINESE}\u3000-\u303f\uff00-\uffef]")


def decode(dataset: Dataset, logits: Sequence[Logits]) -> list[Prediction]:
    """One for each example, in order."""
    outputs: list[_Outputs] = [[] for _ in dataset.examples]
    for feature, values in zip(dataset.features, logits, strict=True):
        outputs[feature.example].append((feature, values))
    decoder = _DECODERS[dataset.task.task_type]
    return [
        {"id": example.id, **decoder(dataset.task, example, own)}
        for example, own in zip(dataset.examples, outputs, strict=True)
    ]


def _classification(task: Task, example: Example, outputs: _Outputs) -> Prediction:
    logits = outputs[0][1][0]
    scores = map(_short, _softmax(logits))
    return {"label": task.labels[logits.argmax()], "scores": dict(zip(task.labels, scores, strict=True))}


def _regression(task: Task, example: Example, outputs: _Outputs) -> Prediction:
    return {"score": _short(outputs[0][1][0, 0])}


def _ranking(task: Task, example: Example, outputs: _Outputs) -> Prediction:
    logits, ids = outputs[0][1][:, 0], example.candidate_ids
    return {"best": ids[logits.argmax()], "candidates": ids, "scores": list(map(_short, _softmax(logits)))}


def _tagging(task: Task, example: Example, outputs: _Outputs) -> Prediction:
    logits = np.concatenate([np.zeros((0, task.outputs)), *(values for _, values in outputs)])
    if has_markers(task):
        logits[:, [task.labels.index(tag) for tag in MARKER_TAGS]] = -np.inf
    tags, chances = [task.labels[index] for index in logits.argmax(axis=1)], _softmax(logits).max(axis=1)
    text = _joined(example.texts) if example.sentence is None else example.sentence
    spans, end = [], 0
    for word in example.texts:
        start = text.index(word, end)
        end = start + len(word)
        spans.append((start, end))
    entities = []
    for kind, first, stop in find_entities(tags) if marks_entities(task.labels) else []:
        start, end, chance = spans[first][0], spans[stop - 1][1], _short(chances[first:stop].mean())
        entities.append({"type": kind, "text": text[start:end], "start": start, "end": end, "score": chance})
    return {"text": text, "words": example.texts, "tags": tags, "entities": entities}


def _span(task: Task, example: Example, outputs: _Outputs) -> Prediction:
    """The best over all windows. Read 0 of each is CLS, which stands for "not here"."""
    best, answer = -np.inf, {"answer": "", "start": None, "end": None, "score": 0.0}
    for feature, logits in outputs:
        if feature.offsets is None or not len(feature.offsets):
            continue
        sums = logits[1:, :1] + logits[1:, 1]
        extent = np.arange(len(sums)) - np.arange(len(sums))[:, None]
        sums[(extent < 0) | (extent >= task.max_answer_len)] = -np.inf
        first, last = np.unravel_index(sums.argmax(), sums.shape)
        if sums[first, last] > best:
            best, start, end = (
                sums[first, last],
                int(feature.offsets[first, 0]),
                int(feature.offsets[last, 1]),
            )
            answer = {"answer": example.texts[1][start:end], "start": start, "end": end}
            answer["score"] = _span_chance(logits, int(first) + 1, int(last) + 1)
    least_empty = min((logits for _, logits in outputs), key=lambda logits: logits[0].sum())
    if task.may_abstain and least_empty[0].sum() > best:
        return {"answer": "", "start": None, "end": None, "score": _span_chance(least_empty, 0, 0)}
    return answer


def _span_chance(logits: Logits, first: int, last: int) -> float:
    chances = _softmax(logits.T)
    return _short(chances[0, first] * chances[1, last])


def _joined(words: list[str]) -> str:
    """With spaces, except beside Chinese and between its single characters."""
    is_by_character = all(len(word) == 1 for word in words) and any(map(_WIDE.match, words))
    parts = words[:1]
    for before, word in pairwise(words):
        is_tight = is_by_character or _WIDE.match(before[-1:]) or _WIDE.match(word)
        parts.append(word if is_tight else f" {word}")
    return "".join(parts)


def _softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    powers = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _short(value: float) -> float:
    """No more digits than float32 has."""
    return float(f"{value:.7g}")


_DECODERS: dict[str, Callable[[Task, Example, _Outputs], Prediction]] = {
    "classification": _classification,
    "regression": _regression,
    "ranking": _ranking,
    "tagging": _tagging,
    "span": _span,
}
