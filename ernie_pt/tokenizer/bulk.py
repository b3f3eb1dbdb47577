"""Tokenises a megabyte of text at a time, and each distinct word only once."""

import itertools

import numpy as np
from numpy.typing import NDArray

from ernie_pt.text.characters import HAN, code_points, kinds_of, text_of
from ernie_pt.tokenizer.algorithms import ALGORITHMS
from ernie_pt.tokenizer.tokenizer import ErnieTokenizer

Tokens = tuple[NDArray[np.int32], NDArray[np.int64]]
"""Ids, and where in the text each starts."""
_CACHE_CHARACTERS = 2_000_000


class BulkEncoder:
    """A tokenizer for whole corpora, which caches the tokens of each word where the rules allow it."""

    def __init__(self, tokenizer: ErnieTokenizer) -> None:
        self._tokenizer = tokenizer
        self._cache = _WordCache(tokenizer)
        self.keeps_spaces = tokenizer.keeps_spaces

    def encode(self, text: str, sentence_starts: NDArray[np.int64]) -> Tokens:
        """Tokenise a text, giving each sentence the tokens that it would get on its own."""
        spec = self._tokenizer.spec
        if not ALGORITHMS[spec.rules].words_are_independent or spec.added:  # an added word may have spaces
            return self._by_sentence(text, sentence_starts.tolist())
        if self._cache.characters > _CACHE_CHARACTERS:
            self._cache = _WordCache(self._tokenizer)
        return self._cache.expand(*self._look_up(text.replace("\n", " ")))

    def _by_sentence(self, text: str, starts: list[int]) -> Tokens:
        spans = itertools.pairwise([*starts, len(text)])
        encoded = self._tokenizer.cut_plain([text[start:end].rstrip() for start, end in spans])
        ids = np.fromiter(itertools.chain.from_iterable(ids for ids, _ in encoded), np.int32)
        places = np.array([span for _, offsets in encoded for span in offsets], np.int64).reshape(-1, 2)
        places += np.repeat(starts, [len(ids) for ids, _ in encoded])[:, None].astype(np.int64)
        if not self.keeps_spaces:
            return ids, places[:, 0]
        # Tokens that share a character's bytes all start where the first does, so that nothing parts them.
        shares = places[:, 0] < np.append(0, places[:, 1])[:-1]
        return ids, np.maximum.accumulate(np.where(shares, 0, places[:, 0]))

    def _look_up(self, text: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Find the cache entry and the start of each word. A Chinese character is a word."""
        codes = code_points(text)
        is_chinese = (
            kinds_of(codes) == HAN if self._tokenizer.spec.split_chinese and not text.isascii() else False
        )
        chinese = np.flatnonzero(is_chinese)
        characters = text_of(codes[chinese])
        if characters:
            codes = np.where(is_chinese, ord(" "), codes)
            text = text_of(codes)
        words = text.split(" ")
        entries = np.fromiter(map(self._cache.__getitem__, words), np.int64, len(words))
        starts = np.concatenate([[0], np.flatnonzero(codes == ord(" ")) + 1])
        if not characters:
            return entries, starts
        places = np.searchsorted(starts, chinese, "right")
        more = np.fromiter(map(self._cache.__getitem__, characters), np.int64, len(characters))
        return np.insert(entries, places, more), np.insert(starts, places, chinese)


class _WordCache(dict[str, int]):
    """The entry number of each word seen so far. The entries' tokens lie end to end in arrays."""

    def __init__(self, tokenizer: ErnieTokenizer) -> None:
        self._tokenizer = tokenizer
        self._new: list[str] = []
        self._bounds = np.zeros(1, np.int64)
        self._ids = np.zeros(0, np.int32)
        self._offsets = np.zeros(0, np.int32)
        self.characters = 0

    def __missing__(self, word: str) -> int:
        self._new.append(word)
        self[word] = entry = len(self)
        return entry

    def expand(self, entries: NDArray[np.int64], starts: NDArray[np.int64]) -> Tokens:
        """Give the tokens of these entries, whose words begin at `starts`."""
        if self._new:
            self._encode_new_words()
        first = self._bounds[entries]
        counts = self._bounds[1:][entries] - first
        word = np.repeat(np.arange(len(entries)), counts)
        places = np.arange(len(word)) + (first - np.cumsum(counts) + counts)[word]
        return self._ids[places], starts[word] + self._offsets[places]

    def _encode_new_words(self) -> None:
        text = " ".join(self._new)
        ids, offsets = self._tokenizer.cut_plain([text])[0]
        word_starts = np.cumsum([0, *(len(word) + 1 for word in self._new)])
        token_starts = np.array([start for start, _ in offsets], np.int64)
        bounds = np.searchsorted(token_starts, word_starts)
        within = token_starts - np.repeat(word_starts[:-1], np.diff(bounds))
        self._bounds = np.concatenate([self._bounds, len(self._ids) + bounds[1:]])
        self._ids = np.concatenate([self._ids, np.array(ids, np.int32)])
        self._offsets = np.concatenate([self._offsets, within.astype(np.int32)])
        self.characters += len(text)
        self._new.clear()
