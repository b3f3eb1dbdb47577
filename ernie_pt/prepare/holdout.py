"""Decides which documents are held out, by a hash of their text."""

import logging
from collections.abc import Iterable, Iterator

from ernie_pt.prepare.documents import RawDocument

log = logging.getLogger(__name__)

MIN_HELD_OUT = 2  # a negative pair needs a second document
MIN_DOCUMENTS_TO_TOP_UP = 20


class HeldOutSplitter:
    """Splits documents between training and validation."""

    def __init__(self, valid_ratio: float) -> None:
        self._ratio = valid_ratio

    def split(self, documents: Iterable[RawDocument]) -> Iterator[tuple[str, RawDocument]]:
        """Yield "train" or "valid" with each document."""
        threshold = int(self._ratio * 2**64)
        missing = MIN_HELD_OUT if self._ratio else 0
        # The documents that came nearest to being held out wait here, in case too few are.
        reserve: dict[int, list[RawDocument]] = {}
        count = 0
        for document in documents:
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
