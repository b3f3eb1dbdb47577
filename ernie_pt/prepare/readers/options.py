"""The options that say how a corpus is read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    TextKey = str | Sequence[str]
else:
    TextKey = str  # a flag that took several values would swallow the inputs after it


@dataclass(kw_only=True)
class ReadingOptions:
    format: Literal["auto", "lines", "text", "jsonl", "table", "wiki"] = "auto"
    """A sentence a line, running paragraphs, JSON, CSV or TSV, or WikiExtractor's output. auto looks at each
    file. Parquet, Arrow and xlsx need no flag."""
    document_break: Literal["blank_line", "line", "file"] = "blank_line"
    """What ends a document in plain text."""
    text_key: TextKey = "text"
    """The key or column of the text. title,body joins two; a table without a header takes numbers from 1."""
    encoding: str | None = None
    """The files' encoding, such as gb18030 or big5. UTF-8 and UTF-16 need no flag."""
    skip_bad_lines: bool = False
    """Count and skip lines and rows that cannot be read, instead of stopping."""


def text_keys(text_key: TextKey) -> list[str]:
    """List the columns that --text_key names."""
    return text_key.split(",") if isinstance(text_key, str) else list(text_key)


def reading_given(options: ReadingOptions) -> dict[str, Any]:
    """Give the reading options that differ from their defaults."""
    values = ((each, getattr(options, each.name)) for each in fields(ReadingOptions))
    return {each.name: value for each, value in values if value != each.default}
