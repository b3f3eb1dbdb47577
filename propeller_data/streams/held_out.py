"""One pass over a corpus with masks that never change, for evaluation."""

import itertools
import logging
from collections.abc import Iterator

import numpy as np

from propeller_data.batch import Batch
from propeller_data.examples.assemble import Examples, ExampleSource, PretrainExample, to_batches
from propeller_data.examples.suitability import check_ids
from propeller_data.options import ExampleOptions
from propeller_data.shards.shard_set import ShardSet
from propeller_data.tokens import TokenSpace

logger = logging.getLogger(__name__)
_KEY = (0, 0, 0xFFFF_FFFF)  # that of no training stream
_LEAST_WINDOWS_SAMPLED = 32


def held_out_batches(
    corpus: ShardSet,
    options: ExampleOptions,
    space: TokenSpace,
    *,
    batch_rows: int,
    max_examples: int | None,
    rank: int = 0,
    ranks: int = 1,
) -> Iterator[Batch]:
    """Yield this rank's share, which may be empty, of the examples or of a random `max_examples` of them."""
    check_ids(corpus, space)
    source = ExampleSource(corpus, options, space, _KEY)
    examples = _whole_pass(source) if max_examples is None else _sample(source, max_examples)
    own = itertools.islice(examples, rank, None, ranks)
    groups = iter(lambda: list(itertools.islice(own, batch_rows)), [])
    return (batch for group in groups for batch in to_batches(group, batch_rows))


def _whole_pass(source: ExampleSource) -> Iterator[PretrainExample]:
    for window in range(source.windows.per_pass):
        yield from _window(source, window)


def _sample(source: ExampleSource, size: int) -> Iterator[PretrainExample]:
    """Draw examples from the first windows, which are a fair sample since blocks are shuffled."""
    pool: list[PretrainExample] = []
    for window in range(source.windows.per_pass):
        if window >= _LEAST_WINDOWS_SAMPLED and len(pool) >= size:
            break
        pool += _window(source, window)
    yield from (pool[row] for row in np.random.default_rng(_KEY).permutation(len(pool))[:size])


def _window(source: ExampleSource, number: int) -> Examples:
    examples = source.examples(number)
    for shard in sorted(source.damaged_shards(examples)):
        logger.warning("%s is damaged, so the held-out scores leave out some of it.", shard)
    return examples
