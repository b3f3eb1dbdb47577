"""One example of a task, as every reader gives it."""

from dataclasses import dataclass, field
from typing import Any

from ernie_pt.text.source import Record
from ernie_pt.text.values import as_text

ExampleId = str | int


@dataclass(slots=True)
class Example:
    """Texts and a label. Each task type says what they are."""

    id: ExampleId
    place: str
    """Where it is in its file, for messages."""
    texts: list[str]
    label: Any = None
    candidate_ids: list[ExampleId] = field(default_factory=list)
    """The ids of a query's candidates."""
    sentence: str | None = None
    """The text that was split into words, if the file did not list them."""
    tokenised: list[Record] = field(default_factory=list)
    """The lines of a preprocessed file, which take the place of `texts`."""


def as_id(value: Any, place: str) -> ExampleId:
    """Read an id as text, unless it is a JSON integer."""
    return value if type(value) is int else as_text(value, place)
