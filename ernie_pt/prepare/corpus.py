"""Finds a corpus's files, tells their format and reads their documents."""

import dataclasses
import hashlib
import heapq
import itertools
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from tqdm import tqdm
from tyro.conf import Positional

from ernie_pt.errors import InputError
from ernie_pt.prepare.documents import MAX_DOCUMENT_CHARACTERS, RawDocument, parse_json_line
from ernie_pt.prepare.readers.files import find_files
from ernie_pt.prepare.segment.sentences import sentence_starts, wrapped_lines
from ernie_pt.text.lines import STDIN, display_name, read_lines

log = logging.getLogger(__name__)

Lines = Iterator[tuple[int, str]]
OnFault = Callable[[int, InputError], None]
"""Is told the number of a line that cannot be parsed, and why."""
_DETECTION_LINES, _DETECTION_CHARACTERS = 200, 200_000
_BAD_LINES_SHOWN = 5


@dataclass(kw_only=True)
class ReadingOptions:
    format: Literal["auto", "lines", "text", "jsonl"] = "auto"
    """A sentence a line, running paragraphs, or a JSON object a line. auto looks at each file."""
    document_break: Literal["blank_line", "line", "file"] = "blank_line"
    """What ends a document in plain text."""
    text_key: str = "text"
    """The key of the text in a JSON line."""
    encoding: str | None = None
    """The files' encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    skip_bad_lines: bool = False
    """Count and skip lines with bad bytes or bad JSON, instead of stopping."""


@dataclass(kw_only=True)
class CorpusOptions(ReadingOptions):
    inputs: Positional[list[str]]
    """Files, folders or globs, plain or as gz, bz2, xz or zstd; - is standard input."""


def _plain_documents(
    lines: Lines, options: ReadingOptions, on_fault: OnFault, split: bool
) -> Iterator[RawDocument]:
    """Gather lines into documents. `split` says whether their sentences are still to be found."""
    ends_at = options.document_break
    held: list[str] = []
    size = 0
    for _, line in _without_repeated_blanks(lines):
        line = line.strip()
        ended = ends_at == "line" or (ends_at == "blank_line" and not line)
        if size and (ended or size + len(line) > MAX_DOCUMENT_CHARACTERS):
            yield RawDocument("\n".join(held).strip(), split)
            held, size = [], 0
        if line or size:
            held.append(line)
            size += len(line) + 1
    if size:
        yield RawDocument("\n".join(held).strip(), split)


def _json_documents(lines: Lines, options: ReadingOptions, on_fault: OnFault) -> Iterator[RawDocument]:
    for number, line in lines:
        try:
            if line.strip() and (document := parse_json_line(line, options.text_key)):
                yield document
        except InputError as cause:
            on_fault(number, cause)


@dataclass(frozen=True)
class CorpusFormat:
    """A way in which a file lays out its documents."""

    description: str
    read: Callable[[Lines, ReadingOptions, OnFault], Iterator[RawDocument]]


FORMATS = {
    "lines": CorpusFormat("a sentence a line", partial(_plain_documents, split=False)),
    "text": CorpusFormat("running paragraphs", partial(_plain_documents, split=True)),
    "jsonl": CorpusFormat("JSON lines", _json_documents),
}
"""By the value of --format."""


class Corpus:
    """The documents of some raw text files. Iterating reads them, with a progress bar on a terminal."""

    def __init__(self, options: CorpusOptions, out: Path | None = None) -> None:
        """Find the files. A folder or a glob never includes `out`, the command's own output."""
        if options.format not in ("auto", *FORMATS):
            raise InputError(
                f"--format is {options.format!r}, but must be one of auto, {', '.join(FORMATS)}."
            )
        self._options = options
        self.files = find_files(options.inputs, out)
        self.size = sum(os.path.getsize(file) for file in self.files if _is_regular(file))
        self.is_stream = not all(map(_is_regular, self.files))
        self.formats: Counter[str] = Counter()
        self.bad_lines = 0

    def __iter__(self) -> Iterator[RawDocument]:
        found, self.bad_lines = False, 0
        total = None if self.is_stream else self.size
        with tqdm(total=total, unit="B", unit_scale=True, disable=None, leave=False) as bar:
            for number, file in enumerate(self.files):
                on_bad_line = self._bad_line if self._options.skip_bad_lines else None
                lines = read_lines(file, self._options.encoding, on_bad_line=on_bad_line, on_bytes=bar.update)
                with bar.external_write_mode():
                    kind, lines = self._detect(number, lines)
                for document in FORMATS[kind].read(lines, self._options, partial(self._fault, file)):
                    found = True
                    yield document
        if self.bad_lines:
            log.warning(f"Skipped {self.bad_lines:,} bad lines.")
        if not found:
            raise InputError(f"there is no text in {', '.join(map(display_name, self._options.inputs[:5]))}.")

    def _detect(self, number: int, lines: Lines) -> tuple[str, Lines]:
        """Name the format of file `number`, and give its lines back from the start."""
        kind: str = self._options.format
        name = display_name(self.files[number])
        if kind == "auto":
            head, size = [], 0
            for entry in _without_repeated_blanks(lines):
                head.append(entry)
                size += len(entry[1])
                if len(head) >= _DETECTION_LINES or size >= _DETECTION_CHARACTERS:
                    break
            kind = detect_format(name, [line.strip() for _, line in head])
            lines = itertools.chain(head, lines)
            if head and kind not in self.formats:
                log.info(f"{name}: detected {FORMATS[kind].description} (--format {kind}).")
            elif not head:
                return kind, lines
        if self.formats.total() <= number:  # not again on a second pass
            self.formats[kind] += 1
        return kind, lines

    def _fault(self, file: str, number: int, cause: InputError) -> None:
        """Refuse a line that cannot be parsed, or skip it if the options say so."""
        error = InputError(f"{display_name(file)}, line {number}: {cause}")
        if not self._options.skip_bad_lines:
            raise InputError(f"{error} --skip_bad_lines skips such lines.") from None
        self._bad_line(error)

    def _bad_line(self, error: InputError) -> None:
        self.bad_lines += 1
        if self.bad_lines <= _BAD_LINES_SHOWN:
            log.warning(f"skipped {error}")


def _without_repeated_blanks(lines: Lines) -> Lines:
    after_blank = True
    for entry in lines:
        blank = not entry[1].strip()
        if not (blank and after_blank):
            yield entry
        after_blank = blank


def detect_format(name: str, head: list[str]) -> str:
    """Tell the format from a file's name and its first lines."""
    lines = [line[:5000] for line in head if line]
    objects = sum(line.startswith(('{"', '{ "', '[{"')) for line in lines)
    if {".jsonl", ".ndjson", ".json"} & set(Path(name.lower()).suffixes) or 2 * objects > len(lines):
        return "jsonl"
    if not lines:
        return "lines"
    several = sum(len(sentence_starts(line)) > 1 for line in lines)
    return "text" if several > 0.15 * len(lines) or sum(wrapped_lines(head)) > 0.5 * len(lines) else "lines"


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
