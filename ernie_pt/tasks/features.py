"""Turns examples into token ids, the positions that a head reads, and its targets there."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.algorithms import Encoded
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

MARKER_TAGS = ("X", "CLS", "SEP")
"""MT-DNN's tags for a word's later pieces and a row's ends. They are trained on if a task has all three."""
_WINDOW_STRIDE, _LONGEST_QUESTION = 180, 64
_EXAMPLES_AT_ONCE = 2048

Pair = tuple[Sequence[int], Sequence[int]]
"""The ids of a first segment and of a second, which may be empty."""


@dataclass(slots=True, kw_only=True)
class Feature:
    """The least part of an example that can be trained on: a row, a query's candidates, or a window."""

    example: int = 0
    token_ids: NDArray[np.int32]
    type_ids: NDArray[np.int8]
    lengths: list[int]
    """Of the rows that lie end to end in `token_ids`. Only ranking has several."""
    reads: NDArray[np.int32]
    """The positions at which the head gives outputs."""
    target: NDArray[Any] | None = None
    """A class; a number; each candidate's share; a tag at each read; or the answer's first and last read."""
    soft_target: NDArray[np.float32] | None = None
    offsets: NDArray[np.int32] | None = None
    """In a window, the first and the end character of each token of the passage."""
    is_cut: bool = False
    """Whether the example was too long for one row."""


class FeatureMaker:
    def __init__(self, task: Task, tokenizer: ErnieTokenizer, training: bool) -> None:
        self.task, self.tokenizer, self.training = task, tokenizer, training
        self._label_ids = {label: index for index, label in enumerate(task.labels)}

    def from_texts(self, examples: Sequence[Example]) -> Iterator[list[Feature]]:
        """The features of each example in turn."""
        for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
            chunk = examples[first : first + _EXAMPLES_AT_ONCE]
            texts = list(dict.fromkeys(text for example in chunk for text in example.texts))
            cuts = dict(zip(texts, self.tokenizer.encode_with_offsets(texts), strict=True))
            for example in chunk:
                yield self._features(example, [cuts[text] for text in example.texts])

    def _features(self, example: Example, cuts: list[Encoded]) -> list[Feature]:
        ids = [cut[0] for cut in cuts]
        if self.task.task_type == "tagging":
            return self.tagged(example, ids)
        if self.task.task_type == "span":
            return self._windows(example, ids[0], cuts[1])
        return [self.rows(example, [(ids[0], second) for second in ids[1:] or [[]]])]

    def rows(self, example: Example, pairs: list[Pair]) -> Feature:
        """For the task types that read the first token of each row."""
        kept = [_truncate(first, second, self.task.max_seqlen - 2 - bool(second)) for first, second in pairs]
        feature = self.joined(kept)
        feature.is_cut = sum(map(len, chain(*kept))) < sum(map(len, chain(*pairs)))
        if not self.training:
            return feature
        if self.task.task_type == "classification":
            feature.target = np.array([self._label_ids[example.label]])
        elif self.task.task_type == "regression":
            feature.target = np.array([example.label], np.float32)
        else:
            is_best = np.array(example.label) == max(example.label)
            feature.target = (is_best / is_best.sum()).astype(np.float32)
        return feature

    def joined(self, pairs: list[Pair]) -> Feature:
        """CLS first SEP [second SEP] for each pair, read at each CLS."""
        cls, sep = self.tokenizer.cls_id, self.tokenizer.sep_id
        ids: list[int] = []
        types: list[int] = []
        starts, lengths = [], []
        for first, second in pairs:
            starts.append(len(ids))
            ids += [cls, *first, sep, *second, sep] if second else [cls, *first, sep]
            lengths.append(len(ids) - starts[-1])
            types += [0] * (len(first) + 2) + [1] * (lengths[-1] - len(first) - 2)
        return Feature(
            token_ids=np.array(ids, np.int32),
            type_ids=np.array(types, np.int8),
            lengths=lengths,
            reads=np.array(starts, np.int32),
        )

    def tagged(self, example: Example, pieces: Sequence[Sequence[int]]) -> list[Feature]:
        """A long sentence goes on in further rows, so that every word gets a tag."""
        room = self.task.max_seqlen - 2
        rows: list[list[Sequence[int]]] = []
        used = room
        for word in pieces:
            word = word[:room] or [self.tokenizer.unk_id]  # a control character has no piece
            if used + len(word) > room:
                rows.append([])
                used = 0
            rows[-1].append(word)
            used += len(word)
        tags = iter(example.label if self.training else ())
        return [self._tagged_row(row, list(islice(tags, len(row))), len(rows) > 1) for row in rows]

    def _tagged_row(self, words: list[Sequence[int]], tags: list[str], is_cut: bool) -> Feature:
        feature = self.joined([(list(chain(*words)), [])])
        starts = np.cumsum([1, *map(len, words[:-1])], dtype=np.int32)
        feature.reads, feature.is_cut = starts, is_cut
        if self.training:
            feature.target = np.array([self._label_ids[tag] for tag in tags])
        if self.training and has_markers(self.task):
            inner, first, last = (self._label_ids[tag] for tag in MARKER_TAGS)
            target = np.array([first, *[inner] * (feature.lengths[0] - 2), last])
            target[starts] = feature.target
            feature.reads, feature.target = np.arange(len(target), dtype=np.int32), target
        return feature

    def _windows(self, example: Example, question: list[int], passage: Encoded) -> list[Feature]:
        question = question[: min(_LONGEST_QUESTION, (self.task.max_seqlen - 3) // 2)]
        ids, offsets = passage[0], np.array(passage[1], np.int32).reshape(-1, 2)
        room = self.task.max_seqlen - 3 - len(question)
        stride = min(_WINDOW_STRIDE, max(room // 2, 1))
        answer = _answer_tokens(example, offsets) if self.training and example.label else None
        features = []
        for start in range(0, max(len(ids) - room, 0) + stride, stride):
            span = answer and (answer[0] - start, answer[1] - start)
            window = slice(start, start + room)
            features.append(self.window((question, ids[window]), offsets[window], span))
            features[-1].is_cut = len(ids) > room
        return features

    def window(self, pair: Pair, offsets: NDArray[np.int32], answer: tuple[int, int] | None) -> Feature:
        """`answer` counts the passage's tokens. Where it is not wholly in view, the target is CLS."""
        feature, length = self.joined([pair]), len(pair[1])
        feature.reads = np.concatenate([[0], len(pair[0]) + 2 + np.arange(length)]).astype(np.int32)
        feature.offsets = offsets
        if self.training:
            in_view = answer is not None and 0 <= answer[0] <= answer[1] < length
            feature.target = np.array(answer) + 1 if in_view else np.zeros(2, np.int64)
        return feature


def has_markers(task: Task) -> bool:
    return all(tag in task.labels for tag in MARKER_TAGS)


def _truncate(first: Sequence[int], second: Sequence[int], room: int) -> Pair:
    """The longer segment gives way first."""
    kept = min(len(first), max(room - len(second), (room + (len(first) > len(second))) // 2))
    return first[:kept], second[: room - kept]


def _answer_tokens(example: Example, offsets: NDArray[np.int32]) -> tuple[int, int]:
    """Of the first answer that is in the passage. Stored starts are often a little off, so text decides."""
    for text, start in example.label:
        text = text.strip()
        found = [match.start() for match in re.finditer(f"(?={re.escape(text)})", example.texts[1])]
        if not found:
            continue
        first = found[int(np.argmin(np.abs(np.array(found) - (start or 0))))]
        covered = np.flatnonzero((offsets[:, 1] > first) & (offsets[:, 0] < first + len(text)))
        if len(covered):
            return int(covered[0]), int(covered[-1])
    raise InputError(
        f"{example.place}: the answer {example.label[0][0]!r:.60} is not in the passage. "
        "Correct it, or delete the question."
    )
