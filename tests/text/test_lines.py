import bz2
import gzip
import lzma
import os
import threading

import pytest
import zstandard

from ernie_pt import InputError
from ernie_pt.text.lines import MAX_LINE_CHARACTERS, read_lines

LINES = ["One line.", "", "第二行\u2028is still the second"] * 12_000  # several chunks
COMPRESSORS = [
    gzip.compress,
    lambda data: bz2.compress(data, 1),
    lambda data: lzma.compress(data, preset=0),
    zstandard.compress,
]


def read(tmp_path, content, *arguments, **options):
    (tmp_path / "file").write_bytes(content)
    return [line for _, line in read_lines(tmp_path / "file", *arguments, **options)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_marks_and_line_ends(tmp_path, encoding, end):
    assert read(tmp_path, end.join(LINES).encode(encoding)) == LINES
    assert read(tmp_path, (end.join(LINES) + end).encode(encoding)) == LINES


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_told_from_the_content_and_checked(tmp_path, compress):
    packed = compress("\n".join([*LINES[:3000], ""]).encode("utf-8-sig"))
    assert read(tmp_path, packed + packed) == LINES[:6000]
    with pytest.raises(InputError, match="damaged or cut short"):
        read(tmp_path, packed[:-5])


def test_zstd_may_have_skippable_frames_and_a_wide_window(tmp_path):
    skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    wide = zstandard.ZstdCompressionParameters.from_level(1, window_log=28)
    writer = zstandard.ZstdCompressor(compression_params=wide).compressobj()
    frame = writer.compress(b"a\n") + writer.flush()
    assert read(tmp_path, skippable + frame + skippable + frame + skippable) == ["a", "a"]


def test_a_pipe_may_deliver_a_byte_at_a_time(tmp_path):
    content, counts = gzip.compress("一\r\ntwo".encode("utf-16")), []
    os.mkfifo(tmp_path / "pipe")

    def trickle():
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            for byte in content:
                pipe.write(bytes([byte]))

    threading.Thread(target=trickle, daemon=True).start()
    assert list(read_lines(tmp_path / "pipe", on_bytes=counts.append)) == [(1, "一"), (2, "two")]
    assert sum(counts) == len(content)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("lines", [["a\tO"], ["好", "坏"], ["文本\tlabel", "很好\tpositive"]])
def test_short_utf_16_needs_no_mark(tmp_path, encoding, lines):
    assert read(tmp_path, "\r\n".join(lines).encode(encoding)) == lines


@pytest.mark.parametrize("encoding", ["gb18030", "big5"])
def test_other_encodings_need_the_flag(tmp_path, encoding):
    content = "first\n中文的第二行".encode(encoding)
    with pytest.raises(InputError, match=r"file, line 2: .*--encoding"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding) == ["first", "中文的第二行"]


def test_bad_lines_can_be_skipped_without_losing_count(tmp_path):
    errors = []
    content = b"a\n\xff\n" + b"x" * (MAX_LINE_CHARACTERS + 600_000) + b"\nb\n\0\nc"
    assert read(tmp_path, content, on_bad_line=errors.append) == ["a", "b", "c"]
    assert [str(error).split(", line ")[1][0] for error in errors] == ["2", "3", "5"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"PK\x03\x04", None, "zip"),
        (b"a", "klingon", "not a text encoding"),
        (b"a", "hex", "not a text encoding"),
    ],
)
def test_what_is_not_text_is_named(tmp_path, content, encoding, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, encoding)
