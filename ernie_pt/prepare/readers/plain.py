"""Plain text, in which blank lines, line ends or the file's end part the documents."""

from collections.abc import Iterator

from ernie_pt.prepare.documents import MAX_DOCUMENT_CHARACTERS, RawDocument, Reading
from ernie_pt.prepare.readers.options import ReadingOptions
from ernie_pt.text.source import Source

_ENDS = {"blank_line": "a blank line", "line": "each line", "file": "the file's end"}


def read_plain(source: Source, options: ReadingOptions, split: bool) -> Reading:
    """Gather lines into documents. `split` says whether their sentences are still to be found."""
    layout = "running paragraphs" if split else "a sentence a line"
    note = f"{_ENDS[options.document_break]} ends a document"
    return Reading(layout, _documents(source, options.document_break, split), note)


def _documents(source: Source, ends_at: str, split: bool) -> Iterator[RawDocument]:
    held: list[str] = []
    size, after_blank = 0, True
    for _, line in source.numbered_lines(main=True):
        line = line.strip()
        if after_blank and not line:
            continue
        after_blank = not line
        ended = ends_at == "line" or (ends_at == "blank_line" and not line)
        if size and (ended or size + len(line) > MAX_DOCUMENT_CHARACTERS):
            yield RawDocument("\n".join(held).strip(), split, is_cut=not ended)
            held, size = [], 0
        if line or size:
            held.append(line)
            size += len(line) + 1
    if size:
        yield RawDocument("\n".join(held).strip(), split)
