"""Drops duplicate documents and decides which are held out, by a hash of their text."""

import logging
from collections.abc import Iterable, Iterator

from ernie_pt.prepare.documents import RawDocument

log = logging.getLogger(__name__)

MIN_HELD_OUT = 2  # a negative pair needs a second document
MIN_DOCUMENTS_TO_TOP_UP = 20


class HeldOutSplitter:
    """Splits documents between training and validation, and counts the duplicates that it drops."""

    def __init__(self, valid_ratio: float, keep_duplicates: bool) -> None:
        self._ratio, self._keep_duplicates = valid_ratio, keep_duplicates
        self.duplicates = 0

    def split(self, documents: Iterable[RawDocument]) -> Iterator[tuple[str, RawDocument]]:
        """Yield "train" or "valid" with each document that stays."""
        threshold = int(self._ratio * 2**64)
        missing = MIN_HELD_OUT if self._ratio else 0
        # The documents that came nearest to being held out wait here, in case too few are.
        reserve: dict[int, list[RawDocument]] = {}
        count = 0
        for document in documents if self._keep_duplicates else self._distinct(documents):
            count += 1
            if document.key < threshold:
                missing = max(0, missing - 1)
                yield "valid", document
            else:
                reserve.setdefault(document.key, []).append(document)
            if len(reserve) > missing:
                yield from (("train", copy) for copy in reserve.pop(max(reserve)))
        waiting = [copy for copies in reserve.values() for copy in copies]
        top_up = count >= MIN_DOCUMENTS_TO_TOP_UP and 2 * len(waiting) < count
        if waiting and top_up:
            log.info(
                f"--valid_ratio {self._ratio} chose too few documents, so {len(waiting)} more are held out."
            )
        yield from (("valid" if top_up else "train", document) for document in waiting)

    def _distinct(self, documents: Iterable[RawDocument]) -> Iterator[RawDocument]:
        seen: set[int] = set()
        for document in documents:
            if document.key in seen:
                self.duplicates += 1
            else:
                seen.add(document.key)
                yield document
