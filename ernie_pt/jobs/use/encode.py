"""Turns texts into vectors, in the order of the input."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import EncodeOptions
from ernie_pt.jobs.common.out_file import refuse_inputs
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.common.vectors import choose_modules
from ernie_pt.jobs.use.engines import open_engine
from ernie_pt.jobs.use.engines.base import Ids
from ernie_pt.jobs.use.text_encoder import TextEncoder
from ernie_pt.jobs.use.vector_file import growing_array
from ernie_pt.prepare.corpus import find_files
from ernie_pt.tasks.task import Task
from ernie_pt.text.lines import display_name
from ernie_pt.text.texts import read_texts

logger = logging.getLogger(__name__)

Vectors = NDArray[np.float32]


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
    model = TrainedModel.open_to_run(options.model, options.weights)
    modules = choose_modules(model, options.pooling, options.normalize, options.max_seqlen)
    encoder = TextEncoder(model, modules, options.pooling, options.prompt, options.prompt_name, options.width)
    _warn_of_width(model, encoder)

    held: list[Vectors] = []
    each_length: list[Ids] = []
    engine = open_engine(model, {}, options.precision, options.fused_ops)
    with ExitStack() as stack:
        append: Callable[[Vectors], None] = held.append
        if options.out:
            written = stack.enter_context(growing_array(options.out, (encoder.width,), np.float32))
            append = written.append
        total = len(options.texts) or None
        bar = stack.enter_context(tqdm(total=total, unit=" texts", disable=None, leave=False))
        for vectors, lengths in encoder.encode(engine, texts, options.batch_tokens):
            append(vectors)
            each_length.append(lengths)
            bar.update(len(lengths))
        lengths = np.concatenate(each_length)
        if lengths_file:
            stack.enter_context(growing_array(lengths_file, (), np.int64)).append(lengths)
    _warn_of_texts(len(lengths), encoder)
    return Encoding(written.mapped if options.out else np.concatenate(held), lengths, encoder.truncated)


def _read(files: list[str], options: EncodeOptions) -> Iterator[str]:
    for file in files:
        yield from read_texts(file, options.format, options.text_key, options.encoding)


def _warn_of_width(model: TrainedModel, encoder: TextEncoder) -> None:
    nested = (Task.from_head(*each).widths for each in model.embedding_tasks.items())
    trained = sorted({encoder.whole_width}.union(*nested))
    if model.embedding_tasks and encoder.width not in trained:
        logger.warning("%s was trained at the widths %s, and not at %d.", model.name, trained, encoder.width)


def _warn_of_texts(count: int, encoder: TextEncoder) -> None:
    if cut := encoder.truncated:
        logger.warning(f"{cut:,} of {count:,} texts were cut to {encoder.row_length} tokens (--max_seqlen).")
    if empty := encoder.empty:
        logger.warning(f"{empty:,} of {count:,} texts are empty. Each keeps its place in the output.")
