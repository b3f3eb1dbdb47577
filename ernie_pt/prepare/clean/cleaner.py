"""Applies the cleaning that was asked for, and says when a sample shows that more would pay."""

import logging
import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.prepare.clean.near_duplicates import NearDuplicateFilter
from ernie_pt.prepare.clean.repeated_lines import RepeatedLineFilter
from ernie_pt.prepare.documents import RawDocument

log = logging.getLogger(__name__)

_SAMPLE_CHARACTERS, _SAMPLE_DOCUMENTS = 4_000_000, 10_000
_WORTH_A_HINT = 0.05


@dataclass(kw_only=True)
class CleaningOptions:
    keep_duplicates: bool = False
    """Keep documents whose exact text came before."""
    drop_near_duplicates: bool = False
    """Also drop documents that are nearly the same as an earlier one, as MinHash finds them."""
    drop_repeated_lines: bool = False
    """Remove lines that 10 or more documents have, such as menus and footers. The corpus is read twice."""

    def __post_init__(self) -> None:
        if self.keep_duplicates and self.drop_near_duplicates:
            raise InputError("--keep_duplicates and --drop_near_duplicates disagree; give only one.")


class Cleaner:
    """Removes repeated lines, then exact copies, then near copies. It runs before the held-out split."""

    def __init__(self, options: CleaningOptions) -> None:
        self._options = options
        self._near = NearDuplicateFilter() if options.drop_near_duplicates else None
        self._lines: RepeatedLineFilter | None = None
        self._duplicates = 0

    def __call__(self, documents: Iterable[RawDocument], spool: Path | None) -> Iterator[RawDocument]:
        """Yield what stays. `spool` is a folder for a copy of documents that can be read only once."""
        if self._options.drop_repeated_lines:
            documents = self._without_repeated_lines(documents, spool)
        if not self._options.keep_duplicates:
            documents = self._distinct(documents)
            documents = self._sampled(self._near(documents) if self._near else documents)
        yield from documents

    def counts(self) -> dict[str, Any]:
        """Give what was dropped, for the manifest."""
        counts = {"duplicates_dropped": self._duplicates}
        if self._near:
            counts["near_duplicates_dropped"] = self._near.dropped
        if self._lines:
            counts["repeated_lines_dropped"] = self._lines.lines
        return counts

    def report(self) -> None:
        """Log what each filter dropped, with examples."""
        if lines := self._lines:
            emptied = f" That left nothing of {lines.emptied:,} documents." if lines.emptied else ""
            log.info(
                f"Removed {lines.lines:,} repeated lines, of {lines.characters:,} characters"
                f"{_such_as(lines.examples)}.{emptied}"
            )
        if near := self._near:
            log.info(f"Dropped {near.dropped:,} documents as near copies{_such_as(near.examples)}.")

    def _without_repeated_lines(
        self, documents: Iterable[RawDocument], spool: Path | None
    ) -> Iterator[RawDocument]:
        if spool is None:
            self._lines = RepeatedLineFilter(documents)
            yield from self._lines(documents)
            return
        with TemporaryFile(dir=spool) as file:

            def copied() -> Iterator[RawDocument]:
                for document in documents:
                    pickle.dump(document, file)
                    yield document
                pickle.dump(None, file)

            self._lines = RepeatedLineFilter(copied())
            file.seek(0)
            yield from self._lines(iter(lambda: pickle.load(file), None))

    def _distinct(self, documents: Iterable[RawDocument]) -> Iterator[RawDocument]:
        seen: set[int] = set()
        for document in documents:
            if document.key in seen:
                self._duplicates += 1
            else:
                seen.add(document.key)
                yield document

    def _sampled(self, documents: Iterable[RawDocument]) -> Iterator[RawDocument]:
        """Pass the documents on, and try the unused filters on the first. A random sample has few pairs."""
        rest, sample, size = iter(documents), [], 0
        for document in rest:
            yield document
            sample.append(next(document.parts()))
            size += len(sample[-1].text)
            if size >= _SAMPLE_CHARACTERS or len(sample) >= _SAMPLE_DOCUMENTS:
                break
        self._hint(sample, size)
        del sample
        yield from rest

    def _hint(self, sample: list[RawDocument], size: int) -> None:
        opening = f"Of the first {len(sample):,} documents, ernie-pt build"
        if not self._options.drop_near_duplicates:
            near = NearDuplicateFilter()
            deque(near(sample), 0)
            if near.dropped > _WORTH_A_HINT * len(sample):
                log.info(
                    f"{opening} --drop_near_duplicates would drop {near.dropped / len(sample):.0%}"
                    f"{_such_as(near.examples[:1])}. Near copies also inflate held-out scores."
                )
        if not self._options.drop_repeated_lines:
            lines = RepeatedLineFilter(sample)
            deque(lines(sample), 0)
            if lines.characters > _WORTH_A_HINT * size:
                log.info(
                    f"{opening} --drop_repeated_lines would remove {lines.characters / size:.0%} of the text"
                    f"{_such_as(lines.examples[:1])}."
                )


def _such_as(examples: list[str]) -> str:
    return f", such as {', '.join(map(repr, examples))}" if examples else ""
