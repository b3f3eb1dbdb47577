"""One example of a task, as every reader gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ernie_pt.text.source import Record
from ernie_pt.text.values import as_text

ExampleId = str | int
BY_POSITION = -(2**63)
"""The id that a task type gives an example for the reader to replace by the example's position."""


@dataclass(slots=True)
class Example:
    """Texts and a label. Each task type says what they are."""

    id: ExampleId
    place: str
    """Where it is in its file, for messages."""
    texts: list[str]
    label: Any = None
    candidate_ids: Sequence[ExampleId] = ()
    """The ids of a query's candidates."""
    sentence: str | None = None
    """The text that was split into words, if the file did not list them."""
    tokenised: Sequence[Record] = ()
    """The lines of a preprocessed file, which take the place of `texts`."""
    doubts: Sequence[tuple[str, str]] = ()
    """What to warn of: each is a sentence that is counted over the file, and the case here."""


def as_id(value: Any, place: str) -> ExampleId:
    """Read an id as text, unless it is a JSON integer."""
    return value if type(value) is int else as_text(value, place)
