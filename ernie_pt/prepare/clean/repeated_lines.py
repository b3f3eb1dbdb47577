"""Removes the lines that recur across documents, such as menus and footers."""

import itertools
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator

import numpy as np

from ernie_pt.prepare.documents import RawDocument
from ernie_pt.prepare.segment.sentences import wrapped_lines

MIN_DOCUMENTS = 10
"""A line is repeated if this many distinct documents have it."""
_COPY_SHARE = 0.8
_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 80


class RepeatedLineFilter:
    """Counts the lines of a corpus in one pass, and removes the repeated ones in a second."""

    def __init__(self, documents: Iterable[RawDocument]) -> None:
        keys, seen = array("q"), set()
        for document in documents:
            if document.pair_label is None and document.key not in seen:
                seen.add(document.key)
                keys.extend({_key(line) for line in document.text.split("\n") if line.strip()})
        ordered = np.frombuffer(keys, np.int64)
        ordered.sort()
        later = ordered[MIN_DOCUMENTS - 1 :]
        repeated = np.unique(later[later == ordered[: len(later)]])
        counts = np.searchsorted(ordered, repeated, "right") - np.searchsorted(ordered, repeated)
        self._counts: dict[int, int] = dict(zip(repeated.tolist(), counts.tolist(), strict=True))
        self._keepers: dict[int, int] = {}
        self._commonest: dict[str, int] = {}
        self.lines = self.characters = self.emptied = 0

    @property
    def examples(self) -> list[str]:
        """The commonest lines that were removed."""
        return list(self._commonest)

    def __call__(self, documents: Iterable[RawDocument]) -> Iterator[RawDocument]:
        for document in documents:
            lines = document.text.split("\n")
            if not (unwanted := self._unwanted(document, lines)):
                yield document
                continue
            for index in unwanted:
                self._note(lines[index])
            rest = _without(document, lines, set(unwanted))
            if rest.text.strip():
                yield rest
            else:
                self.emptied += 1

    def _unwanted(self, document: RawDocument, lines: list[str]) -> list[int]:
        """List the indices of the lines to remove."""
        if document.pair_label is not None:
            return []
        repeated = {index: key for index, key in enumerate(map(_key, lines)) if key in self._counts}
        if repeated and document.split:
            repeated = {index: repeated[index] for index in _whole_paragraphs(lines, set(repeated))}
        if sum(len(lines[index]) for index in repeated) <= _COPY_SHARE * len(document.text):
            return list(repeated)
        # This is an article that was copied many times, not a page with a footer, so one copy keeps its text.
        keeper = self._keepers.setdefault
        return [index for index, key in repeated.items() if keeper(key, document.key) != document.key]

    def _note(self, line: str) -> None:
        self.lines += 1
        self.characters += len(line)
        count = self._counts[_key(line)]
        if len(self._commonest) < _EXAMPLES or count > min(self._commonest.values()):
            found = self._commonest | {line.strip()[:_EXAMPLE_CHARACTERS]: count}
            self._commonest = dict(sorted(found.items(), key=lambda item: -item[1])[:_EXAMPLES])


def _key(line: str) -> int:
    """Hash a line, whatever its case and spacing. Only equality matters, so the process's salt does not."""
    return hash("".join(line.casefold().split()))


def _whole_paragraphs(lines: list[str], repeated: set[int]) -> Iterator[int]:
    """Yield the repeated lines but those, such as "it.", in a hard-wrapped paragraph that stays."""
    start = 0
    for index, runs_on in enumerate([*wrapped_lines(lines), False]):
        if not runs_on:
            if repeated.issuperset(range(start, index + 1)):
                yield from range(start, index + 1)
            start = index + 1


def _without(document: RawDocument, lines: list[str], unwanted: set[int]) -> RawDocument:
    """Take lines out of a document, and move its spans with the text."""
    starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    removed = [0, *itertools.accumulate((len(line) + 1) * (n in unwanted) for n, line in enumerate(lines))]
    text = "\n".join(line for index, line in enumerate(lines) if index not in unwanted)
    spans = []
    for start, end in document.spans:
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        if removed[first] == removed[last + 1] and start - removed[first] < len(text):
            spans.append((start - removed[first], min(end - removed[first], len(text))))
    return RawDocument(text, document.split, tuple(spans))
