"""Reads one text a line, for results that must line up with the input."""

import itertools
from collections.abc import Iterator

from ernie_pt.errors import InputError
from ernie_pt.prepare.corpus import detect_format
from ernie_pt.prepare.documents import parse_json_line
from ernie_pt.text.lines import display_name, read_lines

_DETECTION_LINES = 5


def line_texts(file: str, kind: str, text_key: str, encoding: str | None) -> Iterator[str]:
    """Yield the text of each line. `kind` is auto, lines or jsonl.

    In a plain file a blank line is an empty text, unless only blank lines follow it.
    """
    lines = read_lines(file, encoding)
    if kind == "auto":
        head = list(itertools.islice(lines, _DETECTION_LINES))
        kind = detect_format(file, [line.strip() for _, line in head])
        lines = itertools.chain(head, lines)
    previous = 0
    for number, line in lines:
        if not line.strip():
            continue
        if kind != "jsonl":
            yield from itertools.repeat("", number - previous - 1)
            yield line
            previous = number
            continue
        try:
            document = parse_json_line(line, text_key)
        except InputError as cause:
            raise InputError(f"{display_name(file)}, line {number}: {cause}") from None
        yield document.text if document else ""
