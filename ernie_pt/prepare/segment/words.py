"""Finds words from the text itself, so that no vocabulary's marks (## or ▁) are relied on."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np
import opencc
from numpy.typing import NDArray

from ernie_pt.text.characters import (
    ALPHANUMERIC,
    DIGIT,
    HAN,
    NAME_LINK,
    NUMBER_LINK,
    SPACE,
    WORD_LINK,
    code_points,
    text_of,
)

ChineseWords = Literal["auto", "jieba", "spaces"]
# Segmented text has a space after about half of its characters, and other text after almost none.
_SEGMENTED_SHARE = 0.15
_TRADITIONAL_SHARE = 0.02


def continues_word(
    text: str, kinds: NDArray[np.uint8], document_bounds: Sequence[int], chinese_words: ChineseWords
) -> NDArray[np.bool_]:
    """Tell, for each character, whether it is in the same word as the one before.

    Punctuation stands alone, except inside a word: don't, well-known, 1,000.5, 约翰·史密斯.
    """
    plain, han = (kinds & ALPHANUMERIC) > 0, kinds == HAN
    joined = np.zeros(len(kinds), bool)
    joined[1:] = plain[1:] & plain[:-1]
    for link, sides in ((WORD_LINK, plain), (NUMBER_LINK, kinds == DIGIT), (NAME_LINK, han)):
        inside = (kinds[1:-1] == link) & sides[:-2] & sides[2:]
        joined[1:-1] |= inside
        joined[2:] |= inside
    if not han.any():
        return joined
    touches_chinese = np.zeros(len(kinds), bool)
    touches_chinese[1:] = han[1:] & (han | plain)[:-1] | plain[1:] & han[:-1]
    for start, end in itertools.pairwise(document_bounds):
        if not touches_chinese[start:end].any():
            continue
        if chinese_words == "jieba" or (chinese_words == "auto" and not _is_segmented(kinds[start:end])):
            touches_chinese[start + _jieba_starts(text[start:end])] = False
    return joined | touches_chinese


def _is_segmented(kinds: NDArray[np.uint8]) -> bool:
    """Tell whether Chinese has spaces between its words. Those beside Latin or digits are no evidence."""
    han = kinds == HAN
    spaced = han[:-2] & (kinds[1:-1] == SPACE) & ((kinds[2:] & ALPHANUMERIC) == 0)
    return bool(spaced.sum() >= _SEGMENTED_SHARE * han.sum())


def _jieba_starts(text: str) -> NDArray[np.int64]:
    """Find where jieba starts each word."""
    import rjieba  # its dictionary takes time and memory that English never needs

    # The dictionary is in simplified characters. The tokens still come from the text as it was.
    codes = code_points(text)
    simplified = _simplified_forms()[codes]
    if np.count_nonzero(simplified != codes) > _TRADITIONAL_SHARE * len(text):
        text = text_of(simplified)
    lengths = np.fromiter(map(len, rjieba.cut(text)), np.int64)
    return np.cumsum(lengths) - lengths


@cache
def _simplified_forms() -> NDArray[np.uint32]:
    """Build the table from each code point to that of its simplified form."""
    forms = np.arange(0x110000, dtype="<u4")
    converted = opencc.OpenCC("t2s").convert("\n".join(map(chr, range(0x3400, 0xA000))))
    forms[0x3400:0xA000] = [ord(line[0]) for line in converted.split("\n")]
    return forms
