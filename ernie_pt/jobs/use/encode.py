"""Turns texts into vectors, in the order of the input."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
import paddle
from numpy.typing import NDArray
from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import EncodeOptions, Pooling
from ernie_pt.jobs.common.out_file import refuse_inputs
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.vector_file import growing_array
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.prepare.corpus import find_files
from ernie_pt.text.lines import display_name
from ernie_pt.text.texts import read_texts
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

logger = logging.getLogger(__name__)

T = TypeVar("T")
Ids = NDArray[np.int64]
Vectors = NDArray[np.float32]
_BATCHES_SORTED_TOGETHER = 8
_CHARACTERS_CUT_TOGETHER = 50_000
_CHARACTERS_PER_TOKEN = 20  # far above any language's mean


@dataclass(frozen=True)
class Encoding:
    vectors: Vectors
    """[texts, hidden]; for `tokens`, [tokens, hidden] with the texts end to end. With `out`, it is mapped."""
    lengths: NDArray[np.int64]
    """[texts]: the tokens that the model read, [CLS] and [SEP] included."""
    truncated: int
    """How many texts were cut to `max_seqlen`."""


def encode(options: EncodeOptions) -> Encoding:
    """Turn texts into vectors. With `options.out`, only the lengths grow in memory with the input."""
    files = [] if options.texts else find_files(options.inputs, None)
    lengths_file = options.out and options.pooling == "tokens" and options.out.with_suffix(".lengths.npy")
    for out in (options.out, lengths_file):
        if out:
            refuse_inputs(out, [*files, options.model, options.weights])
    texts = iter(options.texts or _read(files, options))
    if (first := next(texts, None)) is None:  # a fault of the layout shows before a download or a compilation
        raise InputError(f"There is no text in {', '.join(map(display_name, options.inputs[:5]))}.")
    texts = chain([first], texts)
    model = TrainedModel.open(options.model, options.weights)
    if options.pooling == "pooled" and (model.stored.config.causal or not model.stored.has("pooler")):
        cause = "is causal, so [CLS] sees no text" if model.stored.config.causal else "has no pooler"
        raise InputError(f"{model.name} {cause}. Use --pooling mean.")
    maker = _RowMaker(model.tokenizer, model.row_length(options.max_seqlen))

    held: list[Vectors] = []
    each_length: list[Ids] = []
    with using(choose_operators(options.fused_ops)), ExitStack() as stack:
        append: Callable[[Vectors], None] = held.append
        if options.out:
            shape = (model.stored.config.hidden_size,)
            written = stack.enter_context(growing_array(options.out, shape, np.float32))
            append = written.append
        total = len(options.texts) or None
        bar = stack.enter_context(tqdm(total=total, unit=" texts", disable=None, leave=False))
        for rows in _groups(maker.rows(texts), _BATCHES_SORTED_TOGETHER * options.batch_tokens, len):
            append(_encode_in_order(model.network, rows, options))
            each_length.append(np.array([len(row) for row in rows], np.int64))
            bar.update(len(rows))
        lengths = np.concatenate(each_length)
        if lengths_file:
            stack.enter_context(growing_array(lengths_file, (), np.int64)).append(lengths)
    _warn(lengths, maker)
    vectors = written.mapped if options.out else np.concatenate(held)
    return Encoding(vectors, lengths, maker.truncated)


def _read(files: list[str], options: EncodeOptions) -> Iterator[str]:
    for file in files:
        yield from read_texts(file, options.format, options.text_key, options.encoding)


@dataclass
class _RowMaker:
    """Turns texts into rows of at most `row_length` tokens, and counts those that it cuts short."""

    tokenizer: ErnieTokenizer
    row_length: int
    truncated: int = 0

    @property
    def specials(self) -> int:
        return self.tokenizer.token_space.template.single_specials

    def rows(self, texts: Iterable[str]) -> Iterator[Ids]:
        room, cut = self.row_length - self.specials, self.tokenizer.encode_with_offsets
        for group in _groups(texts, _CHARACTERS_CUT_TOGETHER, lambda text: len(text) + 1):
            heads = [text[: _CHARACTERS_PER_TOKEN * self.row_length] for text in group]
            for text, head, (ids, _) in zip(group, heads, cut(heads), strict=True):
                # With as many tokens to spare, the cut in the text cannot have changed those that stay.
                if len(head) < len(text) and len(ids) <= 2 * self.row_length:
                    ids = cut([text])[0][0]
                self.truncated += len(ids) > room
                yield self.tokenizer.build_for_ernie(ids[:room])[0]


def _groups(items: Iterable[T], limit: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Group the items in order. A group ends with the item that brings its size to `limit`."""
    group: list[T] = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size >= limit:
            yield group
            group, size = [], 0
    if group:
        yield group


def _encode_in_order(network: ErnieModel, rows: list[Ids], options: EncodeOptions) -> Vectors:
    """Encode the rows, batching those of like length, since plain attention pads to the longest."""
    longest_first = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    results: dict[int, Vectors] = {}
    for batch in _groups(longest_first, options.batch_tokens, lambda index: len(rows[index])):
        vectors = _encode_batch(network, [rows[index] for index in batch], options.pooling)
        results.update(zip(batch, vectors, strict=True))
    return np.concatenate([results[index] for index in range(len(rows))])


@paddle.no_grad()
def _encode_batch(network: ErnieModel, batch: list[Ids], pooling: Pooling) -> list[Vectors]:
    """Compute each row's vectors, of shape [1 or tokens, hidden]."""
    ids, rows = np.concatenate(batch), Sequences([len(row) for row in batch])
    states = network.encode(ids, np.zeros_like(ids), rows, rows.starts if pooling == "pooled" else None)
    if pooling == "pooled":
        return list(np.array(network.pool(states))[:, None])
    each = np.split(states.numpy(), rows.starts[1:])
    return each if pooling == "tokens" else [own.mean(axis=0, keepdims=True) for own in each]


def _warn(lengths: Ids, maker: _RowMaker) -> None:
    if maker.truncated:
        logger.warning(
            f"{maker.truncated:,} of {len(lengths):,} texts were cut to {maker.row_length} tokens "
            "(--max_seqlen)."
        )
    if empty := int((lengths == maker.specials).sum()):
        logger.warning(f"{empty:,} of {len(lengths):,} texts are empty. Each keeps its place in the output.")
