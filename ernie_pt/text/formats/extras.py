"""Imports the library of a file format that only some users need."""

from importlib import import_module
from typing import Any

from ernie_pt.errors import InputError


def import_extra(module: str, extra: str, file: str) -> Any:
    """Import `module`, or say which extra the reading of `file` needs."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"{file} is read with {module.partition('.')[0]}: install ernie-pt with its [{extra}] extra, "
            f"as in pip install '.[{extra}]'."
        ) from None
