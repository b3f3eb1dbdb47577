"""Turns texts into vectors, in the order of the input."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar

import numpy as np
import paddle
from numpy.typing import NDArray
from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import EncodeOptions, Pooling
from ernie_pt.jobs.common.out_file import refuse_inputs
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.use.vector_file import growing_array
from ernie_pt.kernels.backend import choose_backend
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.formats.sentence_modules import SentenceModules
from ernie_pt.model.nn.ernie import ErnieModel
from ernie_pt.model.pooling import POOLINGS, unit_length
from ernie_pt.prepare.corpus import find_files
from ernie_pt.tasks.task import Task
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
    """[texts, width]; for `tokens`, [tokens, width] with the texts end to end. With `out`, it is mapped."""
    lengths: NDArray[np.int64]
    """[texts]: the tokens that the model read, [CLS] and [SEP] included."""
    truncated: int
    """How many texts were cut to `max_seqlen`."""


@with_threads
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
    modules = choose_modules(model, options.pooling, options.normalize, options.max_seqlen)
    if options.pooling == "pooled" and not model.stored.has("pooler"):
        raise InputError(f"{model.name} has no pooler. Use --pooling mean.")
    prompt = _choose_prompt(model, modules, options)
    maker = _RowMaker(model.tokenizer, model.row_length(modules.max_seqlen), prompt, modules.lower_case)
    if maker.blank_length >= maker.row_length:
        raise InputError(f"The prompt leaves no room for text in rows of {maker.row_length} tokens.")
    start = maker.blank_length - 1 if prompt and not modules.pools_prompt else 0
    pooler = _Pooler(options.pooling, modules, start)
    if options.width:
        _check_width(model, options.width, pooler.width(model.stored.config.hidden_size))
        pooler = replace(pooler, nested_width=options.width)

    held: list[Vectors] = []
    each_length: list[Ids] = []
    backend = choose_backend(options.precision, options.fused_ops, [model.network])
    with backend.inference(), ExitStack() as stack:
        append: Callable[[Vectors], None] = held.append
        if options.out:
            shape = (pooler.width(model.stored.config.hidden_size),)
            written = stack.enter_context(growing_array(options.out, shape, np.float32))
            append = written.append
        total = len(options.texts) or None
        bar = stack.enter_context(tqdm(total=total, unit=" texts", disable=None, leave=False))
        for rows in _groups(maker.rows(texts), _BATCHES_SORTED_TOGETHER * options.batch_tokens, len):
            append(_encode_in_order(model.network, rows, pooler, options.batch_tokens))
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


def _check_width(model: TrainedModel, width: int, whole: int) -> None:
    if width > whole:
        raise InputError(f"--width is {width}, but the vectors of {model.name} have {whole} numbers.")
    trained = {whole}.union(*(Task.from_head(*each).widths for each in model.embedding_tasks.items()))
    if model.embedding_tasks and width not in trained:
        logger.warning("%s was trained at the widths %s, and not at %d.", model.name, sorted(trained), width)


def _choose_prompt(model: TrainedModel, modules: SentenceModules, options: EncodeOptions) -> str:
    if options.prompt is not None:
        return options.prompt
    name = modules.default_prompt_name if options.prompt_name is None else options.prompt_name
    if name is not None and name not in modules.prompts:
        known = f"It has {list(modules.prompts)!r:.200}" if modules.prompts else "Give the text with --prompt"
        raise InputError(f"{model.name} has no prompt called {name!r:.60}. {known}.")
    return "" if name is None else modules.prompts[name]


@dataclass
class _RowMaker:
    """Turns texts into rows of at most `row_length` tokens, and counts the empty and the cut ones."""

    tokenizer: ErnieTokenizer
    row_length: int
    prompt: str
    lower_case: bool
    truncated: int = 0
    empty: int = 0

    @property
    def specials(self) -> int:
        return self.tokenizer.token_space.template.single_specials

    @property
    def blank_length(self) -> int:
        """The tokens in the row of an empty text."""
        return self.specials + len(self.tokenizer.encode_with_offsets([self._prepared("")])[0][0])

    def _prepared(self, text: str) -> str:
        return (self.prompt + text).lower() if self.lower_case else self.prompt + text

    def rows(self, texts: Iterable[str]) -> Iterator[Ids]:
        room, cut = self.row_length - self.specials, self.tokenizer.encode_with_offsets
        for group in _groups(
            map(self._prepared, texts), _CHARACTERS_CUT_TOGETHER, lambda text: len(text) + 1
        ):
            heads = [text[: _CHARACTERS_PER_TOKEN * self.row_length] for text in group]
            for text, head, (ids, _) in zip(group, heads, cut(heads), strict=True):
                # With as many tokens to spare, the cut in the text cannot have changed those that stay.
                if len(head) < len(text) and len(ids) <= 2 * self.row_length:
                    ids = cut([text])[0][0]
                self.truncated += len(ids) > room
                self.empty += not ids or text == self._prepared("")
                yield self.tokenizer.build_for_ernie(ids[:room])[0]


@dataclass(frozen=True)
class _Pooler:
    """Turns the states of a batch into each row's vectors."""

    pooling: Pooling
    modules: SentenceModules
    start: int
    """The first token of a row that counts in its vector."""
    nested_width: int | None = None
    """Cuts a vector before it is normalised, unlike the modules' own width."""

    def width(self, hidden_size: int) -> int:
        whole = hidden_size * len(self.modules.poolings)
        return min(whole, self.modules.width or whole, self.nested_width or whole)

    @paddle.no_grad()
    def vectors(self, network: ErnieModel, batch: list[Ids]) -> list[Vectors]:
        """Compute each row's vectors, of shape [1 or tokens, width]."""
        ids, rows = np.concatenate(batch), Sequences([len(row) for row in batch])
        embedded = network.embed(ids, np.zeros_like(ids), rows.positions)
        if self.pooling == "pooled":
            each = list(np.array(network.pool(network.summaries(embedded, rows)))[:, None])
        elif self.modules.poolings == ("cls",) and not self.start:
            each = list(network.encode_embedded(embedded, rows, rows.starts).numpy()[:, None])
        else:
            each = np.split(network.encode_embedded(embedded, rows).numpy(), rows.starts[1:])
            each = each if self.pooling == "tokens" else [self._pool(own)[None] for own in each]
        each = [own[:, : self.nested_width] for own in each]
        return [
            (unit_length(own) if self.modules.normalize else own)[:, : self.modules.width] for own in each
        ]

    def _pool(self, states: Vectors) -> Vectors:
        start = min(self.start, len(states) - 1)  # a prompt's end may merge with a short text
        return np.concatenate([POOLINGS[name](states, start) for name in self.modules.poolings])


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


def _encode_in_order(network: ErnieModel, rows: list[Ids], pooler: _Pooler, batch_tokens: int) -> Vectors:
    """Encode the rows, batching those of like length, since plain attention pads to the longest."""
    longest_first = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    results: dict[int, Vectors] = {}
    for batch in _groups(longest_first, batch_tokens, lambda index: len(rows[index])):
        vectors = pooler.vectors(network, [rows[index] for index in batch])
        results.update(zip(batch, vectors, strict=True))
    return np.concatenate([results[index] for index in range(len(rows))])


def _warn(lengths: Ids, maker: _RowMaker) -> None:
    if maker.truncated:
        logger.warning(
            f"{maker.truncated:,} of {len(lengths):,} texts were cut to {maker.row_length} tokens "
            "(--max_seqlen)."
        )
    if empty := maker.empty:
        logger.warning(f"{empty:,} of {len(lengths):,} texts are empty. Each keeps its place in the output.")
