"""Span extraction: the part of a passage that answers a question."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example, ExampleId
from ernie_pt.tasks.features import Feature, FeatureMaker, Pair
from ernie_pt.tasks.metrics import answer_scores
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Logits, MetricGroups, Outputs, Prediction, TaskType, rounded, softmax
from ernie_pt.text.source import Record
from ernie_pt.text.values import as_list, as_text
from ernie_pt.tokenizer.algorithms import Encoded

logger = logging.getLogger(__name__)

_WINDOW_STRIDE, _LONGEST_QUESTION, _QUESTION_CHARACTERS = 180, 64, 60


class Span(TaskType):
    """An example's label is a list of answers, each a text and its first character or None.

    Each feature is a window on the passage. The head reads CLS, which stands for "not in this window",
    and then each token of the passage. The target is the answer's first read and its last.
    """

    text_columns = ("question", "context")
    text_counts = (2,)
    label_column = "answers"
    long_examples_are = "read in windows"
    head_use = "span"
    loss = "spance"
    answer_key = "answer"
    metrics = ("em", "f1", "emf1")
    metric_groups: ClassVar[MetricGroups] = {"emf1": ("emf1", "em", "f1")}

    def read_examples(
        self, task: Task, records: Sequence[Record], ids: Sequence[ExampleId], labelled: bool
    ) -> list[Example]:
        return [
            Example(
                id_,
                record.place,
                [as_text(record[name], record.place) for name in task.text],
                _read_answers(record[task.label], record.place) if labelled else None,
            )
            for record, id_ in zip(records, ids, strict=True)
        ]

    def shared_texts(self, example: Example) -> Sequence[str]:
        return example.texts[-1:]

    def fit_settings(self, task: Task, examples: Sequence[Example]) -> Task:
        return replace(task, may_abstain=any(not example.label for example in examples))

    def fit_decoding(self, task: Task, features: Iterable[Feature], may_change: bool) -> Task:
        """Raise `max_answer_len` to the longest training answer, or else count those that it rules out."""
        lengths = {
            each.example: int(each.target[1] - each.target[0]) + 1
            for each in features
            if each.target is not None and each.target[0]
        }
        too_long = [length for length in lengths.values() if length > task.max_answer_len]
        if too_long and may_change:
            logger.info("%s: an answer may have %d tokens, as the longest one has.", task.name, max(too_long))
            return replace(task, max_answer_len=max(too_long))
        if too_long:
            logger.warning(
                f"{task.name}: {len(too_long):,} of {len(lengths):,} training answers have more than "
                f"--max_answer_len {task.max_answer_len} tokens, and no such answer can be predicted. "
                f"The longest has {max(too_long)}."
            )
        return task

    def show_label(self, task: Task, example: Example) -> str:
        return " | ".join(text for text, _ in example.label) or "no answer"

    def count_labels(self, task: Task, examples: Sequence[Example]) -> Counter[str]:
        return Counter("answered" if example.label else "no answer" for example in examples)

    def resolve_labels(self, task: Task, examples: Sequence[Example]) -> None:
        """Leave the answers as they were read: only training needs them to be in the passage."""

    def make_features(self, example: Example, texts: list[Encoded], maker: FeatureMaker) -> list[Feature]:
        question = texts[0][0][: min(_LONGEST_QUESTION, maker.room(pair=True) // 2)]
        ids, offsets = texts[1][0], np.array(texts[1][1], np.int32).reshape(-1, 2)
        room = maker.room(pair=True) - len(question)
        stride = min(_WINDOW_STRIDE, max(room // 2, 1))
        answer = _answer_tokens(example, offsets) if maker.training and example.label else None
        features = []
        for start in range(0, max(len(ids) - room, 0) + stride, stride):
            span = answer and (answer[0] - start, answer[1] - start)
            view = slice(start, start + room)
            features.append(make_window((question, ids[view]), offsets[view], span, maker))
            features[-1].is_cut = len(ids) > room
        return features

    def output_names(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return ("start", "end")

    def decode(self, task: Task, example: Example, outputs: Outputs) -> Prediction:
        """Pick the best span of all windows, or none if the task may abstain and CLS beats it in each."""
        best, answer = -np.inf, {"answer": "", "start": None, "end": None, "score": 0.0}
        for feature, logits in outputs:
            if feature.offsets is None or not len(feature.offsets):
                continue
            sums = logits[1:, :1] + logits[1:, 1]
            extent = np.arange(len(sums)) - np.arange(len(sums))[:, None]
            sums[(extent < 0) | (extent >= task.max_answer_len)] = -np.inf
            first, last = np.unravel_index(sums.argmax(), sums.shape)
            if sums[first, last] > best:
                best = sums[first, last]
                start, end = int(feature.offsets[first, 0]), int(feature.offsets[last, 1])
                answer = {"answer": example.texts[1][start:end], "start": start, "end": end}
                answer["score"] = _span_chance(logits, int(first) + 1, int(last) + 1)
        least_empty = min((logits for _, logits in outputs), key=lambda logits: logits[0].sum())
        if task.may_abstain and least_empty[0].sum() > best:
            return {"answer": "", "start": None, "end": None, "score": _span_chance(least_empty, 0, 0)}
        return answer

    def as_label(self, prediction: Prediction) -> list[tuple[str, int]]:
        return [(prediction["answer"], prediction["start"])] if prediction["answer"] else []

    def items_from_text(self, pieces: Iterator[str], text_count: int) -> Iterator[Any]:
        """Ask about a passage with the start of one of its pieces, so that the question has an answer."""
        while passage := list(islice(pieces, 3)):
            asked = passage[len(passage[0]) % len(passage)]
            yield asked[: min(len(asked) // 2 + 1, _QUESTION_CHARACTERS)], " ".join(passage)

    def default_metrics(self, task: Task) -> tuple[str, ...]:
        return ("f1", "em")

    def measure(
        self, task: Task, examples: Sequence[Example], predictions: Sequence[Prediction]
    ) -> dict[str, float]:
        pairs = [
            answer_scores(prediction["answer"], [text for text, _ in example.label])
            for example, prediction in zip(examples, predictions, strict=True)
        ]
        exact, overlap = np.mean(pairs, axis=0).tolist()
        return {"em": exact, "f1": overlap, "emf1": (exact + overlap) / 2}

    def majority_scores(
        self, task: Task, train: Sequence[Example], examples: Sequence[Example]
    ) -> dict[str, float]:
        """Score the empty answer, which is right for a question that has none."""
        return self.measure(task, examples, [{"answer": ""}] * len(examples))


def make_window(
    pair: Pair, offsets: NDArray[np.int32], answer: tuple[int, int] | None, maker: FeatureMaker
) -> Feature:
    """Lay out a question and a part of its passage. `answer` counts from that part's first token."""
    feature, length = maker.join([pair]), len(pair[1])
    passage = maker.template.second_start(len(pair[0])) + np.arange(length)
    feature.reads, feature.offsets = np.concatenate([[0], passage]).astype(np.int32), offsets
    if maker.training:
        in_view = answer is not None and 0 <= answer[0] <= answer[1] < length
        feature.target = np.array(answer) + 1 if in_view else np.zeros(2, np.int64)
    return feature


def _read_answers(value: Any, place: str) -> list[tuple[str, int | None]]:
    if isinstance(value, str) and value.startswith(('["', "['", "[{")):  # a list in a table's cell
        value = as_list(value, place) or value
    if isinstance(value, dict) and isinstance(value.get("text"), list):  # as the `datasets` library writes
        starts = value.get("answer_start")
        starts = starts if isinstance(starts, list) and len(starts) == len(value["text"]) else None
        value = [{"text": text, "answer_start": starts and starts[n]} for n, text in enumerate(value["text"])]
    answers = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and "text" not in item:
            raise InputError(f'{place}: expected answers such as {{"text": "Ann", "answer_start": 0}}.')
        text, start = (item["text"], item.get("answer_start")) if isinstance(item, dict) else (item, None)
        if as_text(text, place).strip():
            position = re.fullmatch(r"(\d{1,9})(\.0)?", as_text(start, place))
            answers.append((as_text(text, place), int(position[1]) if position else None))
    return answers


def _answer_tokens(example: Example, offsets: NDArray[np.int32]) -> tuple[int, int]:
    """Find the first and the last token of the first answer that is in the passage."""
    for text, start in example.label:
        text = text.strip()
        found = [match.start() for match in re.finditer(f"(?={re.escape(text)})", example.texts[1])]
        if not found:
            continue
        # Stored starts are often a little off, so take the nearest match of the text.
        first = found[int(np.argmin(np.abs(np.array(found) - (start or 0))))]
        covered = np.flatnonzero((offsets[:, 1] > first) & (offsets[:, 0] < first + len(text)))
        if len(covered):
            return int(covered[0]), int(covered[-1])
    raise InputError(
        f"{example.place}: the answer {example.label[0][0]!r:.60} is not in the passage. "
        "Correct it, or delete the question."
    )


def _span_chance(logits: Logits, first: int, last: int) -> float:
    """Multiply the probabilities that the answer starts at the read `first` and ends at `last`."""
    chances = softmax(logits.T)
    return rounded(chances[0, first] * chances[1, last])
