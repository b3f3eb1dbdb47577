"""Mines phrases from a corpus by pointwise mutual information."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ernie_pt.prepare.annotate import annotate
from ernie_pt.prepare.documents import RawDocument
from ernie_pt.prepare.segment.words import ChineseWords
from ernie_pt.text.characters import CHINESE, HAN, LETTER, SPACE, code_points, kinds_of, text_of

MAX_WORDS = 4
MIN_COUNT = 5
MIN_PMI = 4.0
"""In nats: the phrase is 55 times as common as chance would make it."""
_FUNCTION_WORD_SHARE = 0.002
_BREAK = 0
_SPACE_IN_CHINESE = re.compile(f"(?<=[{CHINESE}]) (?=[{CHINESE}])")


def mine_phrases(
    batches: Iterable[Sequence[RawDocument]], limit: int, chinese_words: ChineseWords
) -> list[str]:
    """Find the best phrases of two to `MAX_WORDS` words, best first.

    A phrase's PMI is that of its weakest cut in two, so "the new york" gains nothing from "new york".
    """
    numbers: defaultdict[str, int] = defaultdict(lambda: len(numbers), {"": _BREAK})
    seen: set[int] = set()
    cut = (_words(_without_repeats(batch, seen), chinese_words) for batch in batches)
    stream = np.concatenate([np.fromiter(map(numbers.__getitem__, words), np.int32) for words in cut])
    words = list(numbers)
    total = max(1, int(np.count_nonzero(stream)))
    word_counts = np.bincount(stream) * (np.arange(len(words)) != _BREAK)
    # counts[n][i]: how often the n words at position i occur together.
    counts = {1: word_counts.astype(np.int32)[stream]}
    at_edge = counts[1] < max(_FUNCTION_WORD_SHARE * total, 20 * MIN_COUNT)
    grams = stream.astype(np.int64)
    scored = []
    for n in range(2, MAX_WORDS + 1):
        places = np.flatnonzero((counts[n - 1][:-1] >= MIN_COUNT) & (counts[n - 1][1:] >= MIN_COUNT))
        keys = grams[places] * len(words) + stream[places + n - 1]
        _, first, inverse, count = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        counts[n] = np.zeros(len(stream), np.int32)
        grams[places], counts[n][places] = inverse, count[inverse]
        at = places[first[count >= MIN_COUNT]]
        at = at[at_edge[at] & at_edge[at + n - 1]]
        apart = np.max([counts[k][at] * counts[n - k][at + k].astype(float) for k in range(1, n)], axis=0)
        pmi = np.log(counts[n][at] * float(total) / apart)
        scores = (pmi * np.log(counts[n][at]))[pmi >= MIN_PMI]  # rare phrases reach a high PMI by luck
        for score, start in zip(scores.round(6).tolist(), at[pmi >= MIN_PMI].tolist(), strict=True):
            scored.append((-score, " ".join(words[word] for word in stream[start : start + n])))
    return [_SPACE_IN_CHINESE.sub("", phrase) for _, phrase in sorted(scored)[:limit]]


def _without_repeats(documents: Sequence[RawDocument], seen: set[int]) -> list[RawDocument]:
    """Drop lines seen before, or a notice at the top of every page would supply all the best phrases."""
    fresh = []
    for document in documents:
        lines = []
        for line in document.text.split("\n"):
            if (key := RawDocument(line).key) not in seen:
                seen.add(key)
                lines.append(line)
        fresh.append(RawDocument("\n".join(lines), document.split))
    return fresh


def _words(documents: Sequence[RawDocument], chinese_words: ChineseWords) -> list[str]:
    """Cut into lower-case words, with an empty one at each punctuation mark, number and line end."""
    annotated = annotate(documents, chinese_words)
    codes = code_points(annotated.text)
    kinds = kinds_of(codes)
    starts = np.flatnonzero(~annotated.continues_unit)
    is_word = (kinds[starts] & (LETTER | HAN)) > 0
    is_counted = is_word | (kinds[starts] != SPACE) | (codes[starts] == ord("\n"))
    keep = np.repeat(is_word, np.diff(starts, append=len(codes)))
    marked: NDArray[np.uint32] = np.insert(np.where(keep, codes, ord(" ")), starts[is_counted], ord("\n"))
    return text_of(marked).replace(" ", "").lower().split("\n")
