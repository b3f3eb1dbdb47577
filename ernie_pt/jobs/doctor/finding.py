"""One line of the doctor's answer."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "warning", "failed"]
    """After a warning, runs work but are slower or at risk. A note is a limit of the machine."""
    text: str
    remedy: str = ""
