"""Drops documents that share most of their word triples with an earlier one, by MinHash."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from rensa import RMinHash

from ernie_pt.prepare.documents import RawDocument
from ernie_pt.text.characters import ALPHANUMERIC, DIGIT, HAN, code_points, kinds_of

MIN_SIMILARITY = 0.7
"""The estimated Jaccard similarity from which a document is a near copy."""
SHINGLE_WORDS = 3
_PERMUTATIONS, _BANDS, _ROWS = 128, 21, 6
_BATCH_CHARACTERS, _BATCH_DOCUMENTS = 400_000, 2000
_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 80
_KANA = (0x3040, 0x30FF)


class NearDuplicateFilter:
    """Keeps the first of each group of near copies, and counts the rest."""

    def __init__(self) -> None:
        self._index = _Index()
        self.dropped = 0
        self.examples: list[str] = []

    @property
    def stored_bytes(self) -> int:
        """The size of what is remembered of the documents that stayed."""
        return self._index.size

    def __call__(self, documents: Iterable[RawDocument]) -> Iterator[RawDocument]:
        for batch in _batches(documents):
            are_new = self._index.add_new(signatures([each.text for each in batch]))
            for document, is_new in zip(batch, are_new, strict=True):
                if is_new:
                    yield document
                    continue
                self.dropped += 1
                if len(self.examples) < _EXAMPLES:
                    self.examples.append(document.text.strip()[:_EXAMPLE_CHARACTERS])


def _batches(documents: Iterable[RawDocument]) -> Iterator[list[RawDocument]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document.text)
        if size >= _BATCH_CHARACTERS or len(batch) >= _BATCH_DOCUMENTS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def signatures(texts: Sequence[str]) -> NDArray[np.uint32]:
    """Give each text's MinHash signature, as a row."""
    shingles = [_shingles(*words) for words in _word_hashes(texts)]
    offsets = np.cumsum([0, *map(len, shingles)], dtype=np.uint64)
    matrix = RMinHash.digest_matrix_from_flat_token_hashes(
        np.concatenate(shingles), offsets, _PERMUTATIONS, 0
    )
    return np.array(matrix.to_rows(), np.uint32)


def _shingles(text: str, words: NDArray[np.uint64], triples: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Choose a text's set: its triples or, if it has too few words, the whole of it as one item."""
    if len(triples):
        return triples
    spelling = str(words.tolist()) if len(words) else text
    return np.array([RawDocument(spelling).key], np.uint64)


def _word_hashes(texts: Sequence[str]) -> Iterator[tuple[str, NDArray[np.uint64], NDArray[np.uint64]]]:
    """Yield each text with the hashes of its words and of its word triples.

    A Chinese character is a word. Case, width, spacing and punctuation do not count, nor a number's value.
    """
    folded = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    codes = code_points("\n".join(folded))
    kinds = kinds_of(codes)
    is_digit = kinds == DIGIT
    alone = (kinds == HAN) | ((codes >= _KANA[0]) & (codes <= _KANA[1]))
    joins = ((kinds & ALPHANUMERIC) > 0) & ~alone
    places = np.flatnonzero((joins | alone) & ~(is_digit & _before(is_digit)))
    starts = np.flatnonzero(~(joins & _before(joins))[places])
    within = np.arange(len(places)) - np.repeat(starts, np.diff(starts, append=len(places)))
    letters = np.where(is_digit[places], ord("0"), codes[places]) + (within << 21)
    words = np.add.reduceat(_mixed(letters.astype(np.uint64)), starts)
    triples = words
    for shift in range(1, SHINGLE_WORDS):
        triples = _mixed(triples[:-1]) + words[shift:]
    bounds = np.searchsorted(places[starts], np.cumsum([0, *(len(text) + 1 for text in folded)])).tolist()
    for text, start, end in zip(texts, bounds, bounds[1:], strict=False):
        yield text, words[start:end], triples[start : max(start, end - SHINGLE_WORDS + 1)]


def _before(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Give, at each place, the flag of the place before."""
    return np.concatenate([[False], flags])[:-1]


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scatter 64-bit values, as SplitMix64's last step does."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


class _Index:
    """Finds candidates by bands of a signature, and checks each against one byte of each of its values.

    It is kept in flat arrays, as rensa's own index takes several times the memory.
    """

    def __init__(self) -> None:
        self._sketches = bytearray()
        # Sorted band keys with their documents' numbers. Each run is over twice the size of the next.
        self._runs: list[tuple[NDArray[np.uint64], NDArray[np.uint32]]] = []

    @property
    def size(self) -> int:
        return len(self._sketches) + sum(keys.nbytes + numbers.nbytes for keys, numbers in self._runs)

    def add_new(self, rows: NDArray[np.uint32]) -> list[bool]:
        """Add each signature that is near no earlier one, and tell which those are."""
        keys = np.broadcast_to(np.arange(_BANDS, dtype=np.uint64), (len(rows), _BANDS))
        for row in range(_ROWS):
            keys = _mixed(keys) + rows[:, row : _BANDS * _ROWS : _ROWS]
        sketches = _mixed(rows.astype(np.uint64)).astype(np.uint8)
        candidates = self._look_up(keys)
        added: dict[int, int] = {}
        are_new = []
        for own_keys, sketch, found in zip(keys.tolist(), sketches, candidates, strict=True):
            found.update(added[key] for key in added.keys() & own_keys)
            are_new.append(not any(self._is_near(sketch, number) for number in found))
            if are_new[-1]:
                added |= dict.fromkeys(own_keys, len(self._sketches) // _PERMUTATIONS)
                self._sketches += sketch.tobytes()
        if added:
            self._store(np.array(list(added), np.uint64), np.array(list(added.values()), np.uint32))
        return are_new

    def _is_near(self, sketch: NDArray[np.uint8], number: int) -> bool:
        other = np.frombuffer(self._sketches[number * _PERMUTATIONS : (number + 1) * _PERMUTATIONS], np.uint8)
        return int(np.count_nonzero(sketch == other)) >= MIN_SIMILARITY * _PERMUTATIONS

    def _look_up(self, keys: NDArray[np.uint64]) -> list[set[int]]:
        """Give each row's candidates: one for each band and run, so a template cannot make this quadratic."""
        found: list[set[int]] = [set() for _ in keys]
        for stored, numbers in self._runs:
            places = np.minimum(np.searchsorted(stored, keys), len(stored) - 1)
            hits = stored[places] == keys
            for row, number in zip(np.nonzero(hits)[0].tolist(), numbers[places[hits]].tolist(), strict=True):
                found[row].add(number)
        return found

    def _store(self, keys: NDArray[np.uint64], numbers: NDArray[np.uint32]) -> None:
        order = np.argsort(keys)
        keys, numbers = keys[order], numbers[order]
        while self._runs and len(self._runs[-1][0]) <= 2 * len(keys):
            older_keys, older_numbers = self._runs.pop()
            places = np.searchsorted(older_keys, keys, side="right")
            keys, numbers = np.insert(older_keys, places, keys), np.insert(older_numbers, places, numbers)
        self._runs.append((keys, numbers))
