"""Shuffles a corpus's blocks for each pass, and cuts that order into windows of equal size."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from propeller_data.errors import InputError
from propeller_data.ragged import offsets_of
from propeller_data.shards.passage import DOCUMENT, Passage
from propeller_data.shards.shard import Shard
from propeller_data.shards.shard_set import ShardSet

WINDOW_TOKENS = 64_000
MAX_LANES = 64
_CUT_REACH = 1024
"""How far a cut between windows moves on to find the start of a document, or else of a sentence."""
_KEPT_TOKENS = 2 * MAX_LANES * WINDOW_TOKENS
_KEPT_ORDERS = 3
_NO_TEXT = Passage(np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(0, np.int8))


class Windows:
    """The endless series of a corpus's windows, pass after pass. Each depends on its number and `key` alone.

    `lost` holds the numbers of blocks to read as empty. If the corpus skips damage, a read adds to it.
    """

    def __init__(self, corpus: ShardSet, key: tuple[int, ...]) -> None:
        self._shards = corpus.shards
        self._skips_damage = corpus.skips_damage
        self._key = key
        self._tokens = corpus.tokens
        self._block_tokens = np.concatenate([shard.entry.blocks["tokens"] for shard in corpus.shards])
        self._first_blocks = offsets_of([len(shard.entry.blocks) for shard in corpus.shards])
        self._orders: dict[int, tuple[NDArray[np.int64], NDArray[np.int64]]] = {}
        self._long_blocks: dict[int, Passage] = {}
        # A power of two, which usual rank counts divide; and as many windows for each lane, so that all
        # lanes finish a pass together.
        fewest = math.ceil(self._tokens / WINDOW_TOKENS)
        self.lanes = min(MAX_LANES, 1 << (fewest - 1).bit_length())
        self.per_pass = self.lanes * math.ceil(fewest / self.lanes)

    def read(self, number: int, lost: set[int] | None = None) -> Passage:
        """Read a window's text."""
        return Passage.join([block.part(start, end) for _, block, start, end in self._parts(number, lost)])

    def records(self, number: int, lost: set[int] | None = None) -> tuple[list[str], NDArray[np.int64]]:
        """Name the shard and record of each document in a window, and give its start in the text."""
        names, lengths = [], []
        for block, _, start, end in self._parts(number, lost):
            if start < end:
                shard, index = self.locate(block)
                sizes = np.diff(shard.read_block(index).token_offsets().clip(start, end))
                first = shard.records_before[index] + 1
                names += [f"{shard.path}, record {first + record}" for record in np.flatnonzero(sizes)]
                lengths += sizes[sizes > 0].tolist()
        return names, offsets_of(lengths)

    def locate(self, block: int) -> tuple[Shard, int]:
        """Find a block's shard, and its number there."""
        shard = np.searchsorted(self._first_blocks, block, "right") - 1
        return self._shards[shard], int(block - self._first_blocks[shard])

    def other_text(self, number: int, lost: set[int] | None = None) -> Passage | None:
        """Read text of other documents, if there are any, for a window that lies within one."""
        order, offsets, start, end = self._place(number)
        middle = (start + end) // 2
        place = np.searchsorted(offsets, middle, "right") - 1
        if len(order) > 1:
            block = self._block(order[(place + 1) % len(order)], lost)
            return block.part(0, _cut(block, WINDOW_TOKENS))
        block = self._block(order[place], lost)
        documents = block.offsets(DOCUMENT)
        own = np.searchsorted(documents, middle, "right") - 1
        if len(documents) == 2:
            return None
        first, last = (0, documents[own]) if own else (documents[1], len(block))
        return block.part(first, min(last, _cut(block, first + WINDOW_TOKENS)))

    def _parts(self, number: int, lost: set[int] | None) -> Iterator[tuple[int, Passage, int, int]]:
        """Yield the number and text of each block that a window touches, and the window's range of it."""
        order, offsets, start, end = self._place(number)
        for place in range(np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, end)):
            block = self._block(order[place], lost)
            yield order[place], block, _cut(block, start - offsets[place]), _cut(block, end - offsets[place])

    def _place(self, number: int) -> tuple[NDArray[np.int64], NDArray[np.int64], int, int]:
        """Give the order of blocks in a window's pass, their token offsets, and the window's range."""
        pass_number, index = divmod(number, self.per_pass)
        if pass_number not in self._orders:
            if len(self._orders) == _KEPT_ORDERS:
                del self._orders[min(self._orders)]
            order = np.random.default_rng([*self._key, pass_number]).permutation(
                np.flatnonzero(self._block_tokens)
            )
            self._orders[pass_number] = order, offsets_of(self._block_tokens[order])
        start, end = (self._tokens * edge // self.per_pass for edge in (index, index + 1))
        return *self._orders[pass_number], start, end

    def _block(self, number: int, lost: set[int] | None) -> Passage:
        """Read a block, from the cache if it is a long one. A lost block has no text."""
        if lost and number in lost:
            return _NO_TEXT
        block = self._long_blocks.pop(number, None)
        if block is None:
            shard, index = self.locate(number)
            try:
                block = Passage.of(shard.read_block(index))
            except InputError:
                if lost is None or not self._skips_damage:
                    raise
                lost.add(int(number))
                return _NO_TEXT
        if len(block) > WINDOW_TOKENS:  # a very long document, which the next windows will need too
            while sum(map(len, self._long_blocks.values())) > _KEPT_TOKENS:
                del self._long_blocks[next(iter(self._long_blocks))]
            self._long_blocks[number] = block
        return block


def _cut(block: Passage, offset: int) -> int:
    """Find the strongest boundary at or soon after an offset. The windows on both sides find the same one."""
    if not 0 < offset < len(block):
        return 0 if offset <= 0 else len(block)
    ahead = block.boundaries[offset : offset + _CUT_REACH]
    if len(ahead) < _CUT_REACH:
        ahead = np.append(ahead, DOCUMENT)
    return int(offset + ahead.argmax())
