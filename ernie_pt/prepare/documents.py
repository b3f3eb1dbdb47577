"""A document as it is read."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ernie_pt.prepare.segment.sentences import gentle_cut

MAX_DOCUMENT_CHARACTERS = 250_000


@dataclass(frozen=True)
class RawDocument:
    """A document's text, before it is cut into sentences and tokens."""

    text: str
    split: bool = True
    """Whether sentences are still to be found. If not, each line is one."""
    spans: tuple[tuple[int, int], ...] = ()
    """Stretches of the text that are each one masking unit."""
    pair_label: int | None = None
    """If given, the text has exactly two lines."""
    is_cut: bool = False
    """Whether it ends only because it reached the limit."""

    @cached_property
    def key(self) -> int:
        """Hash the text, and nothing else, to 64 bits."""
        return int.from_bytes(hashlib.sha256(self.text.strip().encode()).digest()[:8], "big")

    def parts(self) -> Iterator["RawDocument"]:
        """Yield the document itself, or shorter ones if it is over the limit."""
        if len(self.text) <= MAX_DOCUMENT_CHARACTERS:
            yield self
            return
        start = 0
        while start < len(self.text):
            end = len(self.text)
            if end - start > MAX_DOCUMENT_CHARACTERS:
                end = gentle_cut(self.text, start, MAX_DOCUMENT_CHARACTERS)
            spans = tuple((a - start, min(b, end) - start) for a, b in self.spans if start <= a < end)
            yield RawDocument(self.text[start:end], self.split, spans)
            start = end


class Reading(NamedTuple):
    """The documents of one file, and how they are found."""

    layout: str
    documents: Iterator[RawDocument | None]
    """None stands for a record with no text."""
    note: str = ""
    """Which columns hold the text, or what ends a document."""
