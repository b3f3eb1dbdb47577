"""Prints `docs/flags.md` from the commands' options: `python -m ernie_pt.cli.reference`."""

import ast
import inspect
import itertools
import textwrap
from collections import defaultdict
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import tyro

from ernie_pt.cli.main import COMMANDS

_INTRODUCTION = """# Flags

Made from the options by `python -m ernie_pt.cli.reference > docs/flags.md`. Hyphens work in place of
underscores. Any option can also come from `--config FILE.yaml`, where a flag wins over the file. In Python,
the flags are the fields of the command's options class. A flag that several commands share is listed once,
under all their names.
"""
_PLACEHOLDERS = {"int": "N", "float": "X", "str": "TEXT", "Path": "PATH"}


def page() -> str:
    users: dict[str, list[str]] = defaultdict(list)
    for command in (*COMMANDS, "make_pretrain_data"):
        options = import_module(f"ernie_pt.cli.{command.replace('-', '_')}").Options
        hints = get_type_hints(options, include_extras=True)
        for field in fields(options):
            users[_row(field, hints[field.name], _help(options, field.name))].append(command)
    sections: dict[str, list[str]] = defaultdict(list)
    for row, commands in users.items():
        sections[", ".join(commands)].append(row)
    head = "| flag | default | meaning |\n|---|---|---|\n"
    return _INTRODUCTION + "".join(
        f"\n## {title}\n\n{head}{''.join(rows)}" for title, rows in sections.items()
    )


def _row(field: Field[Any], hint: Any, meaning: str) -> str:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    if tyro.conf.Positional in get_args(hint):
        flag = field.name.upper() + "..." * _value(hint).endswith("...")
    elif hint is bool:
        flag, meaning = (
            (f"--no_{field.name}", f"Turns off: {meaning}") if default else (f"--{field.name}", meaning)
        )
    else:
        flag = f"--{field.name} {_value(hint)}"
    shown = " ".join(map(str, default)) if isinstance(default, list | tuple) else str(default)
    if default is MISSING:
        shown = "required"
    elif default is None or hint is bool:
        shown = ""
    cells = (f"`{flag}`", shown, meaning.replace("*", "\\*").replace("<", "\\<"))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _value(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _value(parts[0])
    if origin is Literal:
        return "|".join(map(str, parts))
    if origin in (Union, UnionType):
        return "|".join(_value(part) for part in parts if part is not NoneType)
    if origin is tuple and parts[-1] is not ...:
        return " ".join(map(_value, parts))
    if parts:
        return _value(parts[0]).removesuffix("...") + "..."
    return _PLACEHOLDERS.get(hint.__name__, "true|false")


def _help(options: type, name: str) -> str:
    found = (_field_docstrings(kind).get(name) for kind in options.__mro__ if is_dataclass(kind))
    return next(filter(None, found), "")


@cache
def _field_docstrings(kind: type) -> dict[str, str]:
    body = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0].body  # type: ignore[attr-defined]
    return {
        ast.unparse(field.target): " ".join(str(text.value.value).split())
        for field, text in itertools.pairwise(body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(text, ast.Expr)
        and isinstance(text.value, ast.Constant)
    }


if __name__ == "__main__":
    print(page(), end="")
