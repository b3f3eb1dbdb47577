"""Features: the token ids that a model is given, the positions that a head reads, and its targets there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.task import Task
from ernie_pt.tokenizer.algorithms import Encoded
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

MAX_WHOLE_CHARACTERS = 1_000_000
"""The longest text that is tokenised to its end."""
_HEAD_CHARACTERS = 1 << 16
_EXAMPLES_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 1 << 18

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

    def encode(self, examples: Iterable[Example], truncated: bool) -> Iterator[list[Encoded]]:
        """Yield the encoded texts of each example in turn; if `truncated`, only enough of each for a row."""
        for chunk in in_chunks(examples):
            texts = list(dict.fromkeys(text for example in chunk for text in example.texts))
            if truncated:
                encoded = dict(zip(texts, self._encode_starts(texts), strict=True))
            else:
                if max(map(len, texts), default=0) > MAX_WHOLE_CHARACTERS:
                    for example in chunk:
                        require_readable_whole(max(example.texts, key=len, default=""), example.place)
                encoded = dict(zip(texts, self.tokenizer.encode_with_offsets(texts), strict=True))
            for example in chunk:
                yield [encoded[text] for text in example.texts]

    def _encode_starts(self, texts: list[str]) -> list[Encoded]:
        encode = self.tokenizer.encode_with_offsets
        encoded = encode([text[:_HEAD_CHARACTERS] for text in texts])
        for index, text in enumerate(texts):
            # With as many tokens to spare, the cut in the text cannot have changed those that stay.
            if len(text) > _HEAD_CHARACTERS and len(encoded[index][0]) <= 2 * self.task.max_seqlen:
                encoded[index] = encode([text[:MAX_WHOLE_CHARACTERS]])[0]
        return encoded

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


def in_chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Group the examples in order, so that a group takes little memory however long its texts are."""
    chunk: list[Example] = []
    size = 0
    for example in examples:
        chunk.append(example)
        size += sum(map(len, example.texts))
        if len(chunk) == _EXAMPLES_AT_ONCE or size >= _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def require_readable_whole(text: str, place: str) -> None:
    """Refuse a text that is too long for a task that reads all of it."""
    if len(text) > MAX_WHOLE_CHARACTERS:
        raise InputError(
            f"{place}: the text has {len(text):,} characters, and this task reads up to "
            f"{MAX_WHOLE_CHARACTERS:,}. Break it into shorter ones."
        )
