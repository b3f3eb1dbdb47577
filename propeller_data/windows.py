"""Shuffles a corpus's blocks for each pass, and cuts that order into windows of equal size."""

import math

import numpy as np
from numpy.typing import NDArray

from propeller_data.corpus import Corpus
from propeller_data.passage import DOCUMENT, Passage
from propeller_data.ragged import offsets_of

WINDOW_TOKENS = 64_000
MAX_LANES = 64
_CUT_REACH = 1024
"""How far a cut between windows moves on to find the start of a document, or else of a sentence."""
_KEPT_TOKENS = 2 * MAX_LANES * WINDOW_TOKENS
_KEPT_ORDERS = 3


class Windows:
    """The endless row of a corpus's windows, pass after pass. Each depends on its number and `key` alone."""

    def __init__(self, corpus: Corpus, key: tuple[int, ...]) -> None:
        self._shards = corpus.shards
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

    def read(self, number: int) -> Passage:
        order, offsets, start, end = self._place(number)
        parts = []
        for place in range(np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, end)):
            block = self._block(order[place])
            parts.append(block.part(_cut(block, start - offsets[place]), _cut(block, end - offsets[place])))
        return Passage.join(parts)

    def other_text(self, number: int) -> Passage | None:
        """Some text from other documents, for a window that lies within one. None if there is no other."""
        order, offsets, start, end = self._place(number)
        middle = (start + end) // 2
        place = np.searchsorted(offsets, middle, "right") - 1
        if len(order) > 1:
            block = self._block(order[(place + 1) % len(order)])
            return block.part(0, _cut(block, WINDOW_TOKENS))
        block = self._block(order[place])
        documents = block.offsets(DOCUMENT)
        own = np.searchsorted(documents, middle, "right") - 1
        if len(documents) == 2:
            return None
        first, last = (0, documents[own]) if own else (documents[1], len(block))
        return block.part(first, min(last, _cut(block, first + WINDOW_TOKENS)))

    def _place(self, number: int) -> tuple[NDArray[np.int64], NDArray[np.int64], int, int]:
        """The blocks of a window's pass, their token offsets, and the window's range of those."""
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

    def _block(self, number: int) -> Passage:
        block = self._long_blocks.pop(number, None)
        if block is None:
            shard = np.searchsorted(self._first_blocks, number, "right") - 1
            block = Passage.of(self._shards[shard].read_block(int(number - self._first_blocks[shard])))
        if len(block) > WINDOW_TOKENS:  # a very long document, which the next windows will need too
            while sum(map(len, self._long_blocks.values())) > _KEPT_TOKENS:
                del self._long_blocks[next(iter(self._long_blocks))]
            self._long_blocks[number] = block
        return block


def _cut(block: Passage, offset: int) -> int:
    """The best boundary at or soon after an offset. The windows on both sides find the same one."""
    if not 0 < offset < len(block):
        return 0 if offset <= 0 else len(block)
    ahead = block.boundaries[offset : offset + _CUT_REACH]
    if len(ahead) < _CUT_REACH:
        ahead = np.append(ahead, DOCUMENT)
    return int(offset + ahead.argmax())
