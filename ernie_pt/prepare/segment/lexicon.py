"""Lists of phrases and entities, and their longest matches in a text."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from ahocorasick_rs import AhoCorasick
from numpy.typing import NDArray

from ernie_pt.text.characters import ALPHANUMERIC, SPACE, code_points, kinds_of, text_of

_ENTRIES_TOGETHER = 20_000  # bounds the arrays, which take tens of bytes for each character


class Lexicon:
    """A set of phrases that match in any letter case, and any spacing around punctuation and Chinese."""

    def __init__(self, entries: Sequence[str]) -> None:
        numbers: dict[str, int] = {}
        for first in range(0, len(entries), _ENTRIES_TOGETHER):
            listed = "\n".join(entries[first : first + _ENTRIES_TOGETHER])
            for spelling in {
                listed,
                unicodedata.normalize("NFC", listed),
                unicodedata.normalize("NFD", listed),
            }:
                for number, pattern in enumerate(_canonical(spelling)[0].split("\n"), first):
                    if len(pattern) > 1:
                        numbers[pattern] = min(number, numbers.get(pattern, number))
        self._matcher = AhoCorasick(list(numbers))
        self._numbers = np.fromiter(numbers.values(), np.int64)
        self.matched: set[int] = set()
        """The indices of the entries that `find` has yielded."""

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the span of the longest match at each place, from the left. None cuts a Latin word."""
        canonical, origins = _canonical(text)
        found = np.array(self._matcher.find_matches_as_indexes(canonical, overlapping=True), int).reshape(
            -1, 3
        )
        plain = np.concatenate([[False], (kinds_of(code_points(canonical)) & ALPHANUMERIC) > 0, [False]])
        inside_word = plain[:-1] & plain[1:]
        found = found[~inside_word[found[:, 1]] & ~inside_word[found[:, 2]]]
        found = found[np.lexsort((-found[:, 2], found[:, 1]))]
        taken = 0
        matches = (self._numbers[found[:, 0]], origins[found[:, 1]], origins[found[:, 2] - 1] + 1)
        for number, start, end in zip(*(column.tolist() for column in matches), strict=True):
            if start >= taken:
                taken = end
                self.matched.add(number)
                yield start, end


def _canonical(text: str) -> tuple[str, NDArray[np.int64]]:
    """Lower the case and keep spaces only between Latin words; give each character's origin too."""
    # İ is the one character whose lower case is longer.
    codes = code_points(text.replace("İ", "i").lower().replace("’", "'"))
    kinds = kinds_of(codes)
    is_space = (kinds == SPACE) & (codes != ord("\n"))
    solid = np.flatnonzero(~is_space)
    plain = (kinds[solid] & ALPHANUMERIC) > 0
    keep = ~is_space
    keep[solid[:-1][plain[:-1] & plain[1:]] + 1] = True
    return text_of(np.where(is_space, ord(" "), codes)[keep]), np.flatnonzero(keep)
