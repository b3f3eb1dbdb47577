"""Text as numpy arrays of code points and of character kinds."""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

CHINESE = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f"
CHINESE += "\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f"


# Bits, so that a test for several kinds is one operation.
SPACE, LETTER, DIGIT, HAN, WORD_LINK, NUMBER_LINK, NAME_LINK, PUNCTUATION = (1 << bit for bit in range(8))
ALPHANUMERIC = LETTER | DIGIT
_LINKS = (
    dict.fromkeys("'’-.", WORD_LINK) | dict.fromkeys(",:", NUMBER_LINK) | dict.fromkeys("·•‧・", NAME_LINK)
)
_IS_CHINESE = re.compile(f"[{CHINESE}]")
_KINDS = np.zeros(0x110000, np.uint8)  # filled as characters are met


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def text_of(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le")


def kinds_of(codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Classify each code point as one of the kinds above."""
    kinds = _KINDS.take(codes)
    if kinds.all():
        return kinds
    for code in np.flatnonzero(np.bincount(codes[kinds == 0])).tolist():
        _KINDS[code] = _kind(chr(code))
    return _KINDS.take(codes)


def _kind(character: str) -> int:
    if character in _LINKS:
        return _LINKS[character]
    if character.isspace():
        return SPACE
    if character.isdecimal():
        return DIGIT
    if _IS_CHINESE.match(character):
        return HAN
    if character.isascii() and character.isprintable():
        return LETTER if character.isalpha() or character == "_" else PUNCTUATION
    # Accents, symbols and invisible characters stay in their word, as they do for BERT.
    return PUNCTUATION if unicodedata.category(character)[0] == "P" else LETTER
