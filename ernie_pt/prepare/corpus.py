"""Reads the documents of a corpus, and says what it read."""

import dataclasses
import hashlib
import heapq
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm
from tyro.conf import Positional, Suppress

from ernie_pt.errors import InputError, require_choices
from ernie_pt.prepare.documents import MAX_DOCUMENT_CHARACTERS, RawDocument, Reading
from ernie_pt.prepare.readers.detect import detect_format
from ernie_pt.prepare.readers.files import find_files
from ernie_pt.prepare.readers.options import ReadingOptions, text_keys
from ernie_pt.prepare.readers.plain import read_plain
from ernie_pt.prepare.readers.rows import read_json_corpus, read_objects, read_table
from ernie_pt.prepare.readers.wiki import read_wiki
from ernie_pt.text.lines import STDIN, display_name
from ernie_pt.text.source import Source

log = logging.getLogger(__name__)

_BAD_LINES_SHOWN = 5

FORMATS: dict[str, Callable[[Source, ReadingOptions], Reading]] = {
    "lines": partial(read_plain, split=False),
    "text": partial(read_plain, split=True),
    "jsonl": read_json_corpus,
    "table": read_table,
    "wiki": read_wiki,
}
"""By the value of --format."""


@dataclass(kw_only=True)
class CorpusOptions(ReadingOptions):
    inputs: Positional[list[str]] = field(default_factory=list)
    """Files, folders or globs, plain or as gz, bz2, xz or zstd; - is standard input."""
    documents: Suppress[Iterable[str | Mapping[str, Any]] | None] = None
    """From Python, instead of files: any iterable of strings, or of dicts like JSON lines."""


@dataclass
class _Tally:
    """What one pass over a corpus has met."""

    documents: int = 0
    characters: int = 0
    empty: int = 0
    cut: int = 0
    """Plain-text documents that had not ended at the limit."""
    long: int = 0
    """Other documents over the limit."""
    bad_lines: int = 0

    def add(self, document: RawDocument) -> None:
        self.documents += 1
        self.characters += len(document.text)
        self.cut += document.is_cut
        self.long += len(document.text) > MAX_DOCUMENT_CHARACTERS


class Corpus:
    """The documents of files or of an iterable. Iterating reads them, with a progress bar on a terminal."""

    def __init__(self, options: CorpusOptions, out: Path | None = None) -> None:
        """Find the files. A folder or a glob never includes `out`, the command's own output."""
        require_choices(options)
        if not options.text_key or not all(text_keys(options.text_key)):
            raise InputError(f"--text_key is {options.text_key!r}. Give a name, or several as in title,body.")
        if options.documents is not None and options.inputs:
            raise InputError("give either inputs or documents, but not both.")
        self._options = options
        self.files = find_files(options.inputs, out) if options.documents is None else []
        self.size = sum(os.path.getsize(file) for file in self.files if _is_regular(file))
        self.is_stream = not all(map(_is_regular, self.files)) or not isinstance(
            options.documents, Sized | None
        )
        """Whether it can be read only once."""
        self.formats: Counter[str] = Counter()
        self._announced: set[tuple[str, str]] = set()
        self._tally, self._is_first_pass = _Tally(), True

    @property
    def bad_lines(self) -> int:
        return self._tally.bad_lines

    def __iter__(self) -> Iterator[RawDocument]:
        tally = self._tally = _Tally()
        total = self.size if self.files and not self.is_stream else None
        with tqdm(total=total, unit="B", unit_scale=True, disable=None, leave=False) as bar:
            for document in self._documents(bar):
                if document:
                    tally.add(document)
                    yield document
                else:
                    tally.empty += 1
        if self._is_first_pass:
            self._report()
        self._is_first_pass = False

    def _documents(self, bar: tqdm) -> Iterator[RawDocument | None]:
        options = self._options
        if options.documents is not None:
            reading = read_objects(options.documents, options, self._bad_line)
            self._announce("documents", "python", reading)
            yield from reading.documents
        for file in self.files:
            is_forced = options.format != "auto"
            on_bad_line = self._bad_line if options.skip_bad_lines else None
            source = _CorpusFile(
                file, options.encoding, on_bad_line, bar.update, force_text=is_forced, once=True
            )
            kind = options.format if is_forced else detect_format(source, text_keys(options.text_key))
            # A file that seems empty is read too, as all its lines may be bad ones, which are counted.
            reading = FORMATS[kind or "lines"](source, options)
            if kind:
                with bar.external_write_mode():
                    self._announce(source.name, kind, reading)
            yield from reading.documents

    def _announce(self, name: str, kind: str, reading: Reading) -> None:
        """Count a file's format, and log each layout when it is first met."""
        self.formats[kind] += self._is_first_pass
        if (reading.layout, reading.note) not in self._announced:
            self._announced.add((reading.layout, reading.note))
            verb = "detected" if self._options.format == "auto" and self.files else "read as"
            flag = f" (--format {kind})" if self.files else ""
            log.info(f"{name}: {verb} {reading.layout}{flag}{'; ' * bool(reading.note)}{reading.note}.")

    def _bad_line(self, error: InputError) -> None:
        if not self._options.skip_bad_lines:
            raise _with_remedy(error) from None
        self._tally.bad_lines += 1
        if self._is_first_pass and self.bad_lines <= _BAD_LINES_SHOWN:
            log.warning(f"skipped {error}")

    def _report(self) -> None:
        tally = self._tally
        if tally.bad_lines:
            log.warning(f"Skipped {tally.bad_lines:,} bad lines.")
        if not tally.documents and not self.files:
            raise InputError("there is no text in documents. An iterator can be read only once.")
        if not tally.documents:
            raise InputError(f"there is no text in {', '.join(map(display_name, self.files[:5]))}.")
        files = f" from {len(self.files):,} files" if len(self.files) > 1 else ""
        empty = f", and left out {tally.empty:,} with no text" if tally.empty else ""
        log.info(f"Read {tally.documents:,} documents of {tally.characters:,} characters{files}{empty}.")
        limit = f"{MAX_DOCUMENT_CHARACTERS:,} characters"
        if tally.cut:
            log.warning(
                f"{tally.cut:,} documents were cut at {limit}, as nothing had ended them. "
                "If each line is a document, give --document_break line."
            )
        if tally.long:
            log.info(f"Documents of over {limit} are each cut into several: {tally.long:,} here.")


class _CorpusFile(Source):
    def refuse(self, error: InputError) -> None:
        super().refuse(error if self.on_bad_line else _with_remedy(error))


def _with_remedy(error: InputError) -> InputError:
    return InputError(f"{error} --skip_bad_lines skips such lines.")


def _is_regular(file: str) -> bool:
    return file != STDIN and os.path.isfile(file)


def sample_documents(documents: Iterable[RawDocument], characters: int, seed: int) -> list[RawDocument]:
    """Draw an even sample of distinct documents, of about this size, whatever order they come in."""
    heap: list[tuple[int, RawDocument]] = []
    kept: set[int] = set()
    size, lowest_dropped = 0, -1
    for document in (part for whole in documents for part in whole.parts()):
        digest = hashlib.blake2b(f"{seed} {document.key}".encode(), digest_size=8).digest()
        rank = int.from_bytes(digest, "big")
        if rank in kept or rank <= lowest_dropped:
            continue
        kept.add(rank)
        heapq.heappush(heap, (rank, dataclasses.replace(document, spans=())))
        size += len(document.text)
        while size - len(heap[0][1].text) >= characters:
            lowest_dropped, dropped = heapq.heappop(heap)
            kept.remove(lowest_dropped)
            size -= len(dropped.text)
    return [document for _, document in sorted(heap)]
