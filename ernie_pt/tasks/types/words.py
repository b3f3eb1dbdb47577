"""The ways to cut a text into the words that a tagger tags, and which of them some tagged words show."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from ernie_pt.tasks.task import Cut
from ernie_pt.text.characters import CHINESE

_WORD = re.compile(rf"[{CHINESE}]|(?:[^\W_{CHINESE}]|[\u0300-\u036f])+|\S")
_WIDE = re.compile(f"[{CHINESE}\u3000-\u303f\uff00-\uffef]")
_CHINESE = re.compile(f"[{CHINESE}]")
_CHINESE_WORD = re.compile(f"[{CHINESE}]{{2}}")
_SPACED_CHINESE = re.compile(f"[{CHINESE}] +[{CHINESE}]")
_RUN = re.compile(rf"[^\W_{CHINESE}]+")
_SEGMENTED_SHARE = 0.05
_PARTS_OF_A_WORD = 4


def _chinese_words(text: str) -> list[str]:
    """Keep the words of a text that is segmented already, and have jieba find those of any other."""
    if len(_SPACED_CHINESE.findall(text)) * 8 > len(_CHINESE.findall(text)):
        return text.split()
    import rjieba  # it loads a dictionary

    return [word for word in rjieba.cut(text) if word.strip()]


CUTS: dict[str, Callable[[str], list[str]]] = {
    "words": _WORD.findall,
    "characters": lambda text: [character for character in text if not character.isspace()],
    "characters_and_spaces": list,
    "chinese_words": _chinese_words,
    "spaces": str.split,
}
"""By the values of `Cut`."""


def infer_cut(sentences: Iterable[Sequence[str]]) -> Cut:
    """Choose the cut that gives words most like these."""
    total = chinese_words = long_words = whole_runs = split_runs = spaces = 0
    for words in sentences:
        total += len(words)
        spaces += sum(not word.strip() for word in words)
        long = [word for word in words if len(word) > 1]
        long_words += len(long)
        chinese_words += sum(_CHINESE_WORD.search(word) is not None for word in long)
        whole_runs += sum(_RUN.fullmatch(word) is not None for word in long)
        is_single = [len(word) == 1 and _RUN.match(word) is not None for word in words]
        split_runs += sum(first and second for first, second in pairwise(is_single))
    if chinese_words > _SEGMENTED_SHARE * total:
        return "chinese_words"
    if long_words and split_runs <= whole_runs:
        return "words"
    return "characters_and_spaces" if spaces else "characters"


def are_words(texts: Sequence[str]) -> bool:
    """Tell words from sentences. A few words are long, such as addresses on the web."""
    long = sum(" " in text.strip() or len(_WORD.findall(text[:100])) > _PARTS_OF_A_WORD for text in texts)
    return 3 * long <= len(texts)


def has_chinese(text: str) -> bool:
    """Tell whether the text has a Chinese character."""
    return _CHINESE.search(text) is not None


def join_words(words: list[str]) -> str:
    """Put spaces between words, except beside Chinese and between single characters."""
    is_by_character = all(len(word) == 1 for word in words) and (" " in words or any(map(_WIDE.match, words)))
    parts = words[:1]
    for before, word in pairwise(words):
        is_tight = is_by_character or _WIDE.match(before[-1:]) or _WIDE.match(word)
        parts.append(word if is_tight else f" {word}")
    return "".join(parts)


def word_spans(text: str, words: list[str]) -> list[tuple[int, int]]:
    """Find the start and the end of each word in the text."""
    spans, end = [], 0
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        spans.append((start, end))
    return spans
