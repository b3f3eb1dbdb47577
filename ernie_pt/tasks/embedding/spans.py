"""Pairs without labels: two random spans of one stretch of a document, as Contriever trains on."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.tasks.batch import TaskBatch, make_batch
from ernie_pt.tasks.features import Feature, FeatureMaker
from ernie_pt.tasks.types.embedding import feature_of
from propeller_data.examples.windows import Windows
from propeller_data.protocol import Share, Step, StreamState
from propeller_data.shards.passage import DOCUMENT, UNIT, Passage
from propeller_data.shards.shard_set import ShardSet
from propeller_data.streams.numbered_rows import RowNumbers, own_batches

_LONGEST_STRETCH, _SHORTEST_DOCUMENT = 256, 8
_SPAN_SHARES = (0.1, 0.5)
_SHORTEST_SPAN = 4
_BLOCK_ORDER, _SPANS = 3, 4  # keep the random streams apart


@dataclass(frozen=True)
class _Pool:
    """The pairs of some windows that are shuffled together, so that a batch draws on many documents."""

    number: int
    text: Passage
    window_starts: NDArray[np.int64]
    spans: NDArray[np.int64]
    """[pairs, 2, 2]: the start and the end of each span."""
    documents: NDArray[np.int64]


_Pair = tuple[_Pool, int]


class SpanStream:
    """Cuts documents into stretches, and draws a new pair from each in every pass."""

    def __init__(self, corpus: ShardSet, maker: FeatureMaker, seed: int) -> None:
        if corpus.documents < 2:
            raise InputError(f"{corpus.name} has one document, and negatives must come from others.")
        self._corpus, self._maker, self._seed = corpus, maker, seed
        self._windows = Windows(corpus, (seed, _BLOCK_ORDER))
        self._stretch = min(_LONGEST_STRETCH, 2 * maker.room(pair=False))
        first = self._pool(0)
        self.pairs_per_pass = round(len(first.spans) * corpus.tokens / len(first.text))
        """Exact for a corpus of one pool, and otherwise estimated from the first."""
        if not self.pairs_per_pass:
            raise InputError(f"The documents of {corpus.name} have under {_SHORTEST_DOCUMENT} tokens.")

    @property
    def fingerprint(self) -> str:
        return f"spans of {self._corpus.fingerprint}"

    def steps_per_pass(self, global_batch: int) -> float:
        return self.pairs_per_pass / global_batch

    def damaged_shards(self, state: StreamState) -> list[str]:
        return []

    def open(self, share: Share, state: StreamState | None = None) -> Generator[Step, None, None]:
        """Yield steps without end. A state is a pool's number, and how many of its pairs are used."""
        pairs = self._pairs(state)
        while True:
            step = list(islice(pairs, share.global_batch))
            batches = list(own_batches(np.arange(len(step)), share, partial(self._collate, step)))
            yield Step(batches, {"pool": step[-1][0].number, "pairs": step[-1][1] + 1})

    def origins(self, global_batch: int, state: StreamState | None) -> list[str]:
        places = []
        for pool, index in islice(self._pairs(state), global_batch):
            start = pool.spans[index, 0, 0]
            window = int(np.searchsorted(pool.window_starts, start, "right")) - 1
            names, offsets = self._windows.records(pool.number * self._windows.lanes + window)
            places.append(names[np.searchsorted(offsets, start - pool.window_starts[window], "right") - 1])
        return places

    def _pairs(self, state: StreamState | None) -> Iterator[_Pair]:
        first, used = (state["pool"], state["pairs"]) if state else (0, 0)
        for pool in map(self._pool, count(first)):
            yield from ((pool, index) for index in range(used, len(pool.spans)))
            used = 0

    def _pool(self, number: int) -> _Pool:
        lanes, random = self._windows.lanes, np.random.default_rng([self._seed, number, _SPANS])
        windows = [self._windows.read(number * lanes + lane) for lane in range(lanes)]
        text = Passage.join(windows)
        documents, starts, sizes = _stretches(text.offsets(DOCUMENT), self._stretch)
        shares = random.uniform(*_SPAN_SHARES, (len(starts), 2))
        lengths = np.maximum(sizes[:, None] * shares, _SHORTEST_SPAN).astype(np.int64)
        firsts = starts[:, None] + random.integers(sizes[:, None] - lengths + 1)
        # A span grows to whole words, and a document starts with one.
        words = text.offsets(UNIT)
        edges = (np.searchsorted(words, firsts, "right") - 1, np.searchsorted(words, firsts + lengths))
        order = random.permutation(len(starts))
        window_starts = np.cumsum([0, *map(len, windows[:-1])])
        return _Pool(number, text, window_starts, words[np.stack(edges, axis=2)][order], documents[order])

    def _collate(self, step: list[_Pair], rows: RowNumbers) -> TaskBatch:
        return make_batch(self._maker.task.name, [self._feature(*step[row]) for row in rows])

    def _feature(self, pool: _Pool, index: int) -> Feature:
        spans = [pool.text.token_ids[start:end].tolist() for start, end in pool.spans[index]]
        feature = feature_of(spans, self._maker)
        # As if a document's first spans were one query, so that its other spans are not their negatives.
        np.asarray(feature.target)[0] = (pool.number << 32) + pool.documents[index]
        return feature


def _stretches(offsets: NDArray[np.int64], longest: int) -> tuple[NDArray[np.int64], ...]:
    """Cut the documents at `offsets` evenly, and give the document, the start and the size of each piece."""
    lengths = np.diff(offsets)
    counts = np.where(lengths < _SHORTEST_DOCUMENT, 0, -(-lengths // longest))
    documents = np.repeat(np.arange(len(lengths)), counts)
    sizes = lengths[documents] // counts[documents]
    places = np.arange(len(documents)) - (np.cumsum(counts) - counts)[documents]
    return documents, offsets[documents] + places * sizes, sizes
