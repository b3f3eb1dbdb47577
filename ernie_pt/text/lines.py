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
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from ernie_pt.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = "-"
MAX_LINE_CHARACTERS = 16_000_000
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
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file",
    b"%PDF-": "a PDF file",
    b"PAR1\x15": "Parquet",
}


def display_name(path: str | Path) -> str:
    """Name a file, or standard input, for a message."""
    return "standard input" if path == STDIN else str(path)


def read_lines(
    path: str | Path,
    encoding: str | None = None,
    *,
    on_bad_line: Callable[[InputError], None] | None = None,
    on_bytes: Callable[[int], object] | None = None,
) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text without the line end. The path "-" is standard input.

    A byte-order mark wins over `encoding`, whose default is UTF-8. A line that cannot be decoded or is too
    long raises `InputError`, or is left out after `on_bad_line` has seen the error. `on_bytes` is told of
    each count of stored bytes read.
    """
    name = display_name(path)
    number = 0
    try:
        with _open_text(path, encoding, on_bytes) as text:
            for lines, suspect in _blocks(text):
                if not suspect:
                    yield from enumerate(lines, number + 1)
                else:
                    for place, line in enumerate(lines, number + 1):
                        if not (fault := _fault(line, encoding)):
                            yield place, line.lstrip("\ufeff")  # joined files have a mark at each seam
                        elif on_bad_line:
                            on_bad_line(InputError(f"{name}, line {place}: {fault}"))
                        else:
                            raise InputError(f"{name}, line {place}: {fault}")
                number += len(lines)
    except _READ_ERRORS as error:
        raise _unreadable(name, number, error) from None


def read_text(path: str | Path, max_characters: int) -> str:
    """Read the start of a file as one string. Each bad byte becomes a lone surrogate."""
    try:
        with _open_text(path, None, None) as text:
            return text.read(max_characters)
    except _READ_ERRORS as error:
        raise _unreadable(display_name(path), 0, error) from None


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


@contextmanager
def _open_text(
    path: str | Path, encoding: str | None, on_bytes: Callable[[int], object] | None
) -> Iterator[TextIO]:
    """Open a file or a pipe, decompressed and decoded as its first bytes say."""
    with ExitStack() as stack:
        stored = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
        file = io.BufferedReader(_CountedReader(stored, on_bytes), _HEAD_BYTES)
        head = file.peek()
        if decompress := next(
            (each for magic, each in _DECOMPRESSORS.items() if re.match(magic, head)), None
        ):
            file = io.BufferedReader(decompress(file), _HEAD_BYTES)
            head = file.peek()
        _refuse_binary(head, display_name(path))
        yield stack.enter_context(io.TextIOWrapper(file, _choose_encoding(head, encoding), _MARK_BAD_BYTES))


def _refuse_binary(head: bytes, name: str) -> None:
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {kind}. Save its text as plain text or JSON lines.")
    if head[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{name} is a tar archive. Unpack it, and give the folder.")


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
