"""The one reader of text files: any compression, byte-order mark and line end, in bounded memory."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import zstandard

from ernie_pt.errors import InputError

STDIN = "-"
MAX_LINE_CHARACTERS = 16_000_000
_CHUNK_BYTES = 1 << 18
# A bad byte decodes to a lone surrogate, which good text never has, so that its line can be named.
_BAD_BYTE = "\udc80"
_MARK_BAD_BYTES = "ernie_pt.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: (_BAD_BYTE, getattr(error, "end")))  # noqa: B009
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office file",
    b"%PDF-": "a PDF file",
    b"PAR1\x15": "Parquet",
}


def display_name(path: str | Path) -> str:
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
        for lines, suspect in _split_lines(_decode(_read_chunks(path, on_bytes), encoding, name)):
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
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{name}: {error.strerror}.") from None
        raise InputError(
            f"{name}, after line {number}: the compressed data is damaged or cut short ({error}). "
            "Copy or download the file again."
        ) from None


def _fault(line: str, encoding: str | None) -> str | None:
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


def _split_lines(chunks: Iterator[str]) -> Iterator[tuple[list[str], bool]]:
    """Yield lists of lines, each with whether any of them needs a closer look."""
    held: list[str] = []
    held_length, overlong = 0, False
    for chunk in chunks:
        end = chunk.rfind("\n")
        if overlong:  # already reported: drop the rest of it
            if end < 0:
                continue
            chunk, overlong = chunk.partition("\n")[2], False
            end = chunk.rfind("\n")
        if end >= 0:
            yield _lines_of("".join([*held, chunk[:end]]))
            held, held_length, chunk = [], 0, chunk[end + 1 :]
        held.append(chunk)
        held_length += len(chunk)
        if held_length > MAX_LINE_CHARACTERS:
            yield _lines_of("".join(held))
            held, held_length, overlong = [], 0, True
    if held_length:
        yield _lines_of("".join(held))


def _lines_of(text: str) -> tuple[list[str], bool]:
    suspect = len(text) > MAX_LINE_CHARACTERS or any(mark in text for mark in (_BAD_BYTE, "\0", "\ufeff"))
    return text.split("\n"), suspect


def _decode(chunks: Iterator[bytes], encoding: str | None, name: str) -> Iterator[str]:
    head = next(chunks, b"")
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {kind}. Save its text as plain text or JSON lines.")
    if head[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{name} is a tar archive. Unpack it, and give the folder.")
    encoding = _choose_encoding(head, encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(_MARK_BAD_BYTES), True)
    yield decoder.decode(head).removeprefix("\ufeff")
    yield from map(decoder.decode, chunks)
    yield decoder.decode(b"", final=True)


def _choose_encoding(head: bytes, given: str | None) -> str:
    try:
        b"\0\0\0\0".decode(given or "utf-8", _MARK_BAD_BYTES)
    except (LookupError, ValueError):
        raise InputError(f"--encoding {given} is not a text encoding. Try gb18030, big5 or cp1252.") from None
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    named = codecs.lookup(given).name if given else None
    if named and named != "utf-16":
        return "utf-32-le" if named == "utf-32" else named
    # UTF-16 without a mark shows in its zero bytes: the high half of each ASCII character.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if named or max(even, odd) > max(len(head) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _read_chunks(path: str | Path, on_bytes: Callable[[int], object] | None) -> Iterator[bytes]:
    with ExitStack() as stack:
        source = _Source(
            sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb")), on_bytes
        )
        file: Any = stack.enter_context(io.BufferedReader(source, _CHUNK_BYTES))
        if source.head.startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))
        elif re.match(rb"BZh[1-9](1AY&SY|\x17rE8P)", source.head):
            file = stack.enter_context(bz2.open(file))
        elif source.head.startswith(b"\xfd7zXZ"):
            file = stack.enter_context(lzma.open(file))
        elif re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", source.head):
            yield from _read_zstd(file)
            return
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _read_zstd(file: BinaryIO) -> Iterator[bytes]:
    # zstandard's own stream reader takes a truncated file for a whole one.
    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    frame, out = decompressor.decompressobj(), bytearray()
    while data := file.read(1024):  # small, since it may grow 30,000 times
        while data:
            frame = decompressor.decompressobj() if frame.eof else frame
            out += frame.decompress(data)
            data = frame.unused_data if frame.eof else b""
        while len(out) >= _CHUNK_BYTES:
            yield bytes(out[:_CHUNK_BYTES])
            del out[:_CHUNK_BYTES]
    if not frame.eof:
        raise EOFError("the last zstd frame has no end")
    yield bytes(out)


class _Source(io.RawIOBase):
    """A file or pipe whose first bytes can be seen ahead, and which reports what is read from it."""

    def __init__(self, file: BinaryIO, on_bytes: Callable[[int], object] | None) -> None:
        self.head = self._unread = file.read(16)
        self._file, self._on_bytes = file, on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread[: len(buffer)] or self._file.read(len(buffer))
        self._unread = self._unread[len(data) :]
        buffer[: len(data)] = data
        if self._on_bytes:
            self._on_bytes(len(data))
        return len(data)
