"""Entities in a row of tags: BIO, BIOES, BILOU and BMES, read as leniently as CoNLL's scorer does."""

import re
from collections.abc import Sequence

_TAG = re.compile(r"([BIESLUM])(?:[-_](.+))?")
_ROLES = {"L": "E", "U": "S", "M": "I"}


def marks_entities(labels: Sequence[str]) -> bool:
    """Tell whether the tags mark entities, unlike parts of speech, for example."""
    return sum(_TAG.fullmatch(label) is not None for label in labels) >= len(labels) / 2 or "O" in labels


def find_entities(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """List each entity's type, first word and end. A tag without a prefix acts like one with I-."""
    entities: list[tuple[str, int, int]] = []
    open_type = None
    for index, tag in enumerate(tags):
        if tag == "O":
            open_type = None
            continue
        match = _TAG.fullmatch(tag)
        role, kind = (_ROLES.get(match[1], match[1]), match[2] or "") if match else ("I", tag)
        start = entities.pop()[1] if kind == open_type and role in "IE" else index
        entities.append((kind, start, index + 1))
        open_type = None if role in "ES" else kind
    return entities
