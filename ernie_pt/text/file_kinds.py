"""Tells from a file's first bytes that it is not plain text, and says what to do with it."""

import re
from typing import NamedTuple

from ernie_pt.errors import InputError


class Kind(NamedTuple):
    """A kind of file. Its pattern is long enough that no prose starts so, as "BMW" does a bitmap's."""

    pattern: bytes
    description: str
    remedy: str
    is_text: bool = False
    """Whether its bytes can be read as text, if the user insists."""


_SAVE = "Save its text as plain text or JSON lines."
_UNPACK = "Unpack it, and give the folder."
_INSIST = "To read it as it is, give --format text for a corpus, or --format lines to `encode`."
_RECORDS = "It holds records, and plain text is needed here."

KINDS = {
    "parquet": Kind(rb"PAR1\x15", "Parquet", _RECORDS),
    "arrow": Kind(rb"ARROW1\0\0", "an Arrow file", _RECORDS),
    "arrow_stream": Kind(rb"\xff{4}...\0.\0\0\0", "an Arrow file", _RECORDS),
    "xlsx": Kind(rb"PK\x03\x04(.*?PK\x03\x04)?.{26}xl/", "an Excel workbook", _RECORDS),
    "zip": Kind(rb"PK\x03\x04", "a zip archive or an Office file", f"Unpack an archive. {_SAVE}"),
    "tar": Kind(rb".{257}ustar[\0 ]", "a tar archive", _UNPACK),
    "7z": Kind(rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _UNPACK),
    "rar": Kind(rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    "lz4": Kind(rb"\x04\x22\x4d\x18", "compressed with LZ4", "Unpack it, or use gz, bz2, xz or zstd."),
    "old_office": Kind(
        rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        "an old or encrypted Office file, such as .xls or .doc",
        "Save a table as .xlsx or CSV, and a document as plain text.",
    ),
    "pdf": Kind(rb"%PDF-", "a PDF file", "Extract its text first, as with pdftotext."),
    "picture": Kind(
        rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,12}\0|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP",
        "a picture",
        "Leave it out, or extract its text with OCR.",
    ),
    "recording": Kind(
        rb"\0\0..ftyp|RIFF.{4}(WAVE|AVI )|ID3[\2-\4]\0|OggS\0|fLaC\0|\x1a\x45\xdf\xa3",
        "a sound, video or picture file",
        "Leave it out.",
    ),
    "sqlite": Kind(rb"SQLite format 3\0", "an SQLite database", "Export its table as CSV."),
    "numpy": Kind(rb"\x93NUMPY", "a numpy array", _SAVE),
    "pickle": Kind(rb"\x80[\4\5]\x95", "a Python pickle, which is never loaded", _SAVE),
    "lfs": Kind(
        rb"version https://git-lfs\.github\.com/spec/",
        "a Git LFS pointer, not the data",
        "Fetch the data with `git lfs pull`.",
        is_text=True,
    ),
    "html": Kind(
        rb"(?i)\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)*<(!doctype\s+html|html)[\s>]",
        "an HTML page",
        f"Extract its text first, as with trafilatura or pandoc. {_INSIST}",
        is_text=True,
    ),
    "rtf": Kind(rb"\{\\rtf\d", "an RTF document", f"Save it as plain text. {_INSIST}", is_text=True),
}
"""The first that matches names the file."""


def kind_of(head: bytes) -> str | None:
    """Name the entry of `KINDS` that a file with these first bytes is, if any."""
    return next((name for name, kind in KINDS.items() if re.match(kind.pattern, head, re.DOTALL)), None)


def refuse_other_kinds(head: bytes, name: str, force_text: bool = False) -> None:
    """Refuse a file that is not plain text. `force_text` lets markup through."""
    if (found := kind_of(head)) and not (force_text and KINDS[found].is_text):
        raise InputError(f"{name} is {KINDS[found].description}. {KINDS[found].remedy}")
