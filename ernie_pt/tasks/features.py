"""Features: the token ids that a model is given, the positions that a head reads, and its targets there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.algorithms import Encoded
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

_EXAMPLES_AT_ONCE = 2048

Pair = tuple[Sequence[int], Sequence[int]]
"""The ids of a first segment and of a second, which may be empty."""


@dataclass(slots=True, kw_only=True)
class Feature:
    """The smallest part of an example that can be trained on, such as a row or a query's candidates."""

    example: int = 0
    """The index of its example in the data set."""
    token_ids: NDArray[np.int32]
    type_ids: NDArray[np.int8]
    lengths: list[int]
    """The lengths of the rows that lie end to end in `token_ids`."""
    reads: NDArray[np.int32]
    """The positions at which the head gives outputs."""
    target: NDArray[Any] | None = None
    """The label, in the form that the task type's loss reads."""
    soft_target: NDArray[np.float32] | None = None
    """A teacher's value for each output at each read."""
    offsets: NDArray[np.int32] | None = None
    """The start and the end in the text of each token that a prediction may quote."""
    is_cut: bool = False
    """Whether the example was too long for one row."""


class FeatureMaker:
    """The tools with which a task type makes one task's features. Only training features have targets."""

    def __init__(self, task: Task, tokenizer: ErnieTokenizer, training: bool) -> None:
        self.task, self.tokenizer, self.training = task, tokenizer, training
        self.label_ids = {label: index for index, label in enumerate(task.labels)}
        self._space = tokenizer.token_space
        self.template = self._space.template

    def encode(self, examples: Sequence[Example]) -> Iterator[list[Encoded]]:
        """Yield the encoded texts of each example in turn."""
        for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
            chunk = examples[first : first + _EXAMPLES_AT_ONCE]
            texts = list(dict.fromkeys(text for example in chunk for text in example.texts))
            encoded = dict(zip(texts, self.tokenizer.encode_with_offsets(texts), strict=True))
            for example in chunk:
                yield [encoded[text] for text in example.texts]

    def room(self, pair: bool) -> int:
        """Count the tokens of text that fit in a row of one segment, or of a pair."""
        return self.task.max_seqlen - (self.template.pair_specials if pair else self.template.single_specials)

    def truncate(self, pair: Pair) -> Pair:
        """Shorten the segments to fit in one row, the longer one first."""
        first, second = pair
        room = self.room(pair=bool(second))
        kept = min(len(first), max(room - len(second), (room + (len(first) > len(second))) // 2))
        return first[:kept], second[: room - kept]

    def join(self, pairs: list[Pair]) -> Feature:
        """Make a feature with a row for each pair, which is read at each row's first token."""
        ids: list[int] = []
        types: list[int] = []
        starts, lengths = [], []
        for first, second in pairs:
            row_ids, row_types = self._space.join(first, second)
            starts.append(len(ids))
            lengths.append(len(row_ids))
            ids += row_ids
            types += row_types
        return Feature(
            token_ids=np.array(ids, np.int32),
            type_ids=np.array(types, np.int8),
            lengths=lengths,
            reads=np.array(starts, np.int32),
        )
