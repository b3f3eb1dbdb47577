"""Lists of phrases and entities, and their longest matches in a text."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from ahocorasick_rs import AhoCorasick
from numpy.typing import NDArray

from ernie_pt.errors import InputError
from ernie_pt.text.characters import ALPHANUMERIC, CHINESE, SPACE, code_points, kinds_of, text_of
from ernie_pt.text.lines import read_lines

MAX_ENTRY_CHARACTERS = 200
_JIEBA_ENTRY = re.compile(rf"(\S*[{CHINESE}]\S*) +\d+( +[a-z]+)?")


def read_lexicon(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield an entry for each line, without what follows a tab, or a jieba dictionary's count and tag."""
    try:
        lines = list(read_lines(path))
    except InputError:
        if not encoding:
            raise
        lines = list(read_lines(path, encoding))  # a list need not be in its corpus's encoding
    for number, line in lines:
        entry = line.strip().partition("\t")[0].strip()
        if len(entry) > MAX_ENTRY_CHARACTERS:
            raise InputError(
                f"{path}, line {number}: over {MAX_ENTRY_CHARACTERS} characters. Give one entry a line."
            )
        if entry:
            yield columns[1] if (columns := _JIEBA_ENTRY.fullmatch(entry)) else entry


class Lexicon:
    """A set of phrases that match in any letter case, and any spacing around punctuation and Chinese."""

    def __init__(self, entries: Iterable[str]) -> None:
        listed = "\n".join(entries)
        spellings = {listed, unicodedata.normalize("NFC", listed), unicodedata.normalize("NFD", listed)}
        patterns = [pattern for spelling in spellings for pattern in _canonical(spelling)[0].split("\n")]
        self._matcher = AhoCorasick(sorted({pattern for pattern in patterns if len(pattern) > 1}))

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
        for start, end in zip(
            origins[found[:, 1]].tolist(), (origins[found[:, 2] - 1] + 1).tolist(), strict=True
        ):
            if start >= taken:
                taken = end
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
