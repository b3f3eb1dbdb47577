"""WikiExtractor's output: each article between a <doc> line and a </doc> line, with its title first."""

import html
import re
from collections.abc import Iterator

from ernie_pt.errors import InputError
from ernie_pt.prepare.documents import MAX_DOCUMENT_CHARACTERS, RawDocument, Reading
from ernie_pt.prepare.readers.options import ReadingOptions
from ernie_pt.text.source import Source

OPENING_TAG = re.compile(r"<doc id=.*>")
_ESCAPE = re.compile(r"&(?:amp|lt|gt|quot|nbsp|#x27);")
_LEFTOVER = re.compile(
    r"</?(?:a|br|ref|nowiki|templatestyles|onlyinclude|noinclude|includeonly|poem)(?: [^<>]{0,2000}|/)?>"
    r"|__[A-Z]{3,20}__|^(?:Section|BULLET)::::"
)
"""What the extractor leaves in the text, by default or with --links, --sections and --lists."""


def read_wiki(source: Source, options: ReadingOptions) -> Reading:
    """Read a document for each article. A redirect, which has only a title, is an empty one."""
    return Reading("WikiExtractor's output", _articles(source))


def _articles(source: Source) -> Iterator[RawDocument | None]:
    held: list[str] | None = None
    size = 0
    for number, line in source.filled_lines(main=True):
        line = line.strip()
        opens = OPENING_TAG.fullmatch(line)
        if opens or line == "</doc>":
            if held is not None:
                yield _article(held)
            held, size = [] if opens else None, 0
        elif held is None:
            cause = "the text is outside <doc> and </doc>. --format text reads the file as it is."
            source.refuse(InputError(f"{source.place(number)}: {cause}"))
        elif line := _LEFTOVER.sub("", _ESCAPE.sub(lambda escape: html.unescape(escape[0]), line)).strip():
            if size > MAX_DOCUMENT_CHARACTERS and len(held) > 1:
                yield _article(held)
                held, size = [""], 0  # the rest has no title
            held.append(line)
            size += len(line)
    if held is not None:
        yield _article(held)


def _article(lines: list[str]) -> RawDocument | None:
    return RawDocument("\n".join(lines).strip()) if len(lines) > 1 else None
