"""One example of a task, as every reader gives it."""

from dataclasses import dataclass, field
from typing import Any

from ernie_pt.text.source import Record


@dataclass(slots=True)
class Example:
    id: str | int
    place: str
    texts: list[str]
    """One text or two; a query and its candidates; words; or a question and its passage."""
    label: Any = None
    """A label name; a number; a relevance for each candidate; a tag for each word; or a list of answers,
    each (text, first character or None)."""
    candidate_ids: list[str | int] = field(default_factory=list)
    sentence: str | None = None
    """The text that was cut into the words of a tagging example, if the file did not list them."""
    tokenised: list[Record] = field(default_factory=list)
    """The lines of a preprocessed file, which take the place of `texts`."""
