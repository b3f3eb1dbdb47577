"""Entities in a row of tags: BIO, BIOES, BILOU and BMES, read as leniently as CoNLL's scorer does.

A tag's role may stand before its type, as in B-PER, or after it, as in PER-B.
"""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

_PREFIXED = re.compile(r"(?P<role>[BIESLUM])(?:[-_](?P<type>.+))?")
_SUFFIXED = re.compile(r"(?:(?P<type>.+)[-_])?(?P<role>[BIESLUM])")
_ROLES = {"L": "E", "U": "S", "M": "I"}


def is_entity_tag(tag: str) -> bool:
    """Tell whether the tag is O, or has both a role and a type."""
    return tag == "O" or (len(tag) > 2 and bool(_PREFIXED.fullmatch(tag) or _SUFFIXED.fullmatch(tag)))


def marks_entities(labels: tuple[str, ...]) -> bool:
    """Tell whether the tags mark entities, unlike parts of speech, for example."""
    return _count(_pattern(labels), labels) >= len(labels) / 2 or "O" in labels


def find_entities(tags: Sequence[str], labels: tuple[str, ...] = ()) -> list[tuple[str, int, int]]:
    """List each entity's type, first word and end. A tag without a role acts like one with I.

    `labels` are all the task's tags, which tell on which side the role stands.
    """
    entities: list[tuple[str, int, int]] = []
    pattern, open_type = _pattern(labels), None
    for index, tag in enumerate(tags):
        if tag == "O":
            open_type = None
            continue
        match = pattern.fullmatch(tag)
        role, kind = (_ROLES.get(match["role"], match["role"]), match["type"] or "") if match else ("I", tag)
        start = entities.pop()[1] if kind == open_type and role in "IE" else index
        entities.append((kind, start, index + 1))
        open_type = None if role in "ES" else kind
    return entities


def as_bio(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Respell each tag that has a role as B-TYPE or I-TYPE. Tags such as parts of speech stay as they are."""
    pattern = _pattern(labels)
    if _count(pattern, labels) < len(labels) / 2:
        return labels
    return tuple(
        f"{'B' if match['role'] in 'BSU' else 'I'}-{match['type'] or 'SPAN'}"
        if (match := pattern.fullmatch(label))
        else label
        for label in labels
    )


@lru_cache(maxsize=16)
def _pattern(labels: tuple[str, ...]) -> re.Pattern[str]:
    """Choose the side on which more of the tags have a role. One tag may not tell: S-B has it on both."""
    return max(_PREFIXED, _SUFFIXED, key=lambda pattern: _count(pattern, labels))


def _count(pattern: re.Pattern[str], labels: Collection[str]) -> int:
    return sum(pattern.fullmatch(label) is not None for label in labels)
