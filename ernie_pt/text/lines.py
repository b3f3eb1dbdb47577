"""The one reader of text files: any compression, byte-order mark and line end, in bounded memory."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from ernie_pt.errors import InputError
from ernie_pt.text.file_kinds import refuse_other_kinds

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = "-"
MAX_LINE_CHARACTERS = 16_000_000
MAX_BLANK_LINES = 2_000_000
_HEAD_BYTES = 1 << 18
_BLOCK_CHARACTERS = 1 << 16
# A bad byte decodes to a lone surrogate, which good text never has, so that its line can be named.
_BAD_BYTE = "\udc80"
_MARK_BAD_BYTES = "ernie_pt.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: (_BAD_BYTE, getattr(error, "end")))  # noqa: B009
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    # A data frame or a skippable one. `zstd --long=31` needs the wide window.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(
        zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}
    ),
}
"""By the pattern of a file's first bytes."""
_READ_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
Opener = Callable[[], AbstractContextManager[Any]]
"""Opens the stored bytes of a file."""


def display_name(path: str | Path) -> str:
    """Name a file, or standard input, for a message."""
    return "standard input" if path == STDIN else str(path)


def read_lines(
    path: str | Path,
    encoding: str | None = None,
    *,
    on_bad_line: Callable[[InputError], None] | None = None,
    on_bytes: Callable[[int], object] | None = None,
    force_text: bool = False,
    max_bytes: int | None = None,
) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text without the line end. The path "-" is standard input.

    A byte-order mark wins over `encoding`, whose default is UTF-8. A line that cannot be decoded or is too
    long raises `InputError`, or is left out after `on_bad_line` has seen the error. `Pass` has the rest.
    """
    one = Pass(display_name(path), partial(open_stored, path), encoding, on_bytes, force_text, max_bytes)
    return one.lines(on_bad_line)


def read_text(path: str | Path, max_characters: int) -> str:
    """Read the start of a file as one string. Each bad byte becomes a lone surrogate."""
    with Pass(display_name(path), partial(open_stored, path)).text() as text:
        return text.read(max_characters)


def open_stored(path: str | Path) -> AbstractContextManager[Any]:
    """Open a file's bytes as they are stored. Standard input stays open afterwards."""
    return nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb")


@dataclass
class Pass:
    """One reading of a file or a pipe, decompressed and decoded as its first bytes say."""

    name: str
    opener: Opener
    encoding: str | None = None
    on_bytes: Callable[[int], object] | None = None
    """Is told of each count of stored bytes read."""
    force_text: bool = False
    """Whether to read HTML and the like, which are otherwise refused."""
    max_bytes: int | None = None
    """The most that the file may hold, after decompression."""
    _lines_read: int = 0
    _bytes_read: int = 0

    @contextmanager
    def binary(self) -> Iterator[Any]:
        """Open the decompressed bytes."""
        try:
            with self.opener() as stored:
                file = io.BufferedReader(_CountedReader(stored, self.on_bytes), _HEAD_BYTES)
                head = file.peek()
                decompress = next((f for magic, f in _DECOMPRESSORS.items() if re.match(magic, head)), None)
                if decompress or self.max_bytes:
                    content = decompress(file) if decompress else file
                    file = io.BufferedReader(_CountedReader(content, self._count), _HEAD_BYTES)
                yield file
        except _READ_ERRORS as error:
            raise _unreadable(self.name, self._lines_read, error) from None

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Open the text, in which each bad byte is a lone surrogate."""
        with self.binary() as file:
            head = file.peek()
            refuse_other_kinds(head, self.name, self.force_text)
            encoding = _choose_encoding(head, self.encoding)
            if encoding != "utf-8":  # markup shows only once it is decoded
                start = head[:4096].decode(encoding, "ignore").encode(errors="ignore")
                refuse_other_kinds(start, self.name, self.force_text)
            with io.TextIOWrapper(file, encoding, _MARK_BAD_BYTES) as text:
                yield text

    def lines(self, on_bad_line: Callable[[InputError], None] | None = None) -> Iterator[tuple[int, str]]:
        """Yield the numbered lines, as `read_lines` does."""
        blank = 0
        with self.text() as text:
            for lines, suspect in _blocks(text):
                blank = 0 if any(map(str.strip, lines)) else blank + len(lines)
                if blank > MAX_BLANK_LINES:  # a search for the next line of text might never end
                    raise InputError(
                        f"{self.name}, line {self._lines_read}: over {MAX_BLANK_LINES:,} lines in a row are "
                        "blank. Remove them."
                    )
                if not suspect:
                    yield from enumerate(lines, self._lines_read + 1)
                else:
                    for place, line in enumerate(lines, self._lines_read + 1):
                        if not (fault := _fault(line, self.encoding)):
                            yield place, line.lstrip("\ufeff")  # joined files have a mark at each seam
                        elif on_bad_line:
                            on_bad_line(InputError(f"{self.name}, line {place}: {fault}"))
                        else:
                            raise InputError(f"{self.name}, line {place}: {fault}")
                self._lines_read += len(lines)

    def pieces(self) -> Iterator[str]:
        """Yield the text in short pieces, whatever the length of its lines."""
        with self.text() as text:
            while piece := text.read(_BLOCK_CHARACTERS):
                if _BAD_BYTE in piece or "\0" in piece:
                    for place, line in enumerate(piece.split("\n"), self._lines_read + 1):
                        if fault := _fault(line, self.encoding):
                            raise InputError(f"{self.name}, line {place}: {fault}")
                self._lines_read += piece.count("\n")
                yield piece

    def _count(self, count: int) -> None:
        self._bytes_read += count
        if self.max_bytes and self._bytes_read > self.max_bytes:
            raise InputError(
                f"{self.name} holds over {self.max_bytes:,} bytes, which is the limit for such a file, "
                "counted after decompression. Give a smaller one."
            )


def _unreadable(name: str, lines_read: int, error: Exception) -> InputError:
    if isinstance(error, OSError) and error.errno:
        return InputError(f"{name}: {error.strerror}.")
    return InputError(
        f"{name}, after line {lines_read}: the compressed data is damaged or cut short ({error}). "
        "Copy or download the file again."
    )


def _fault(line: str, encoding: str | None) -> str | None:
    """Say what is wrong with a line, if anything."""
    if len(line) > MAX_LINE_CHARACTERS:
        return f"the line has over {MAX_LINE_CHARACTERS:,} characters. Break it into shorter lines."
    if _BAD_BYTE in line:
        return (
            f"not valid {encoding or 'UTF-8'}. Save the file as UTF-8, or name its encoding with --encoding "
            "(such as gb18030, big5 or cp1252)."
        )
    if "\0" in line:
        return "a NUL byte, so this is not text. If it is UTF-16, say so with --encoding utf-16-le."
    return None


def _blocks(text: TextIO) -> Iterator[tuple[list[str], bool]]:
    """Yield lists of lines, each with whether any needs a closer look. A line at a time is much slower."""
    while block := text.read(_BLOCK_CHARACTERS):
        rest = text.readline(MAX_LINE_CHARACTERS + 1)
        lines = block.split("\n")
        if rest or lines[-1]:
            lines[-1] += rest.removesuffix("\n")
        else:
            lines.pop()
        too_long = len(block) + len(rest) > MAX_LINE_CHARACTERS
        yield lines, too_long or any(mark in block or mark in rest for mark in (_BAD_BYTE, "\0", "\ufeff"))
        while rest and not rest.endswith("\n"):  # drop the remainder of a line that is too long
            rest = text.readline(_BLOCK_CHARACTERS)


def _choose_encoding(head: bytes, given: str | None) -> str:
    """Take the encoding of the byte-order mark, or else the given one, or else UTF-8 or UTF-16."""
    try:
        b"\0\0\0\0".decode(given or "utf-8", _MARK_BAD_BYTES)
    except (LookupError, ValueError):
        raise InputError(f"--encoding {given} is not a text encoding. Try gb18030, big5 or cp1252.") from None
    if (marked := json.detect_encoding(head)) in ("utf-8-sig", "utf-16", "utf-32"):
        return marked
    named = codecs.lookup(given).name if given else None
    if named and named != "utf-16":
        return "utf-32-le" if named == "utf-32" else named
    # UTF-16 without a mark shows in its zero bytes: the high half of each ASCII character.
    # json's guess misses text that starts in Chinese; charset-normalizer and chardet misread short files.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if named or max(even, odd) > max(len(head) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


class _CountedReader(io.RawIOBase):
    """Reports what is read from a file. It fills each buffer, so `peek` sees a pipe's whole head."""

    def __init__(self, file: Any, on_bytes: Callable[[int], object] | None) -> None:
        self._file, self._on_bytes, self._ended = file, on_bytes, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = 0 if self._ended else self._file.readinto(buffer)
        self._ended = count < len(buffer)  # a terminal would wait for a second Ctrl-D
        if self._on_bytes:
            self._on_bytes(count)
        return count
