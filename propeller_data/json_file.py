"""Reads and writes files that hold one JSON document, such as configs and manifests."""

import json
from pathlib import Path
from typing import Any

from propeller_data.atomic import write_text
from propeller_data.errors import InputError


def read_json_object(path: Path, max_bytes: int = 16 << 20, remedy: str = "") -> dict[str, Any]:
    """Read the object in a file of at most `max_bytes`. `remedy` ends the message about a bad file."""
    size = path.stat().st_size
    if size > max_bytes:
        raise InputError(f"{path} is over the limit: such a file may have at most {max_bytes >> 20} MB.")
    with path.open("rb") as file:
        content = file.read(size)  # a device has no size, and may have no end
    try:
        if isinstance(found := json.loads(content), dict):
            return found
        fault = ': expected a JSON object, of the form {"name": value, ...}.'
    except json.JSONDecodeError as error:
        fault = f", line {error.lineno}: not valid JSON ({error.msg})."
    except (ValueError, RecursionError):
        fault = ": not a JSON file in UTF-8."
    raise InputError(f"{path}{fault} {remedy}".rstrip())


def write_json(path: Path, content: Any) -> None:
    """Write `content` atomically, indented and readable in any script."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")
