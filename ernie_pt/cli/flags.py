"""Fills an options dataclass from flags and from `--config FILE.yaml`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import tyro

from ernie_pt.errors import InputError, did_you_mean
from ernie_pt.text.yaml_file import Section

T = TypeVar("T")
_CONFIG_HELP = "Any option can also come from --config FILE.yaml; a flag wins over the file."


def parse_flags(kind: type[T], flags: Sequence[str], program: str | None, summary: str | None) -> T:
    """Build the options `kind` from a command line. `program` and `summary` head its --help."""
    flags, config = _take_config(list(flags))
    if config:
        flags = _merge(kind, config, flags)
    description = f"{summary or ''}\n\n{_CONFIG_HELP}"
    # tyro would catch the options' own refusals and reword them, so it fills a twin that checks nothing.
    unchecked = type(
        kind.__name__, (kind,), {"__post_init__": lambda self: None, "__module__": kind.__module__}
    )
    found: Any = tyro.cli(unchecked, args=flags, prog=program, description=description, use_underscores=True)
    return kind(**vars(found))


def _take_config(flags: list[str]) -> tuple[list[str], Path | None]:
    """Split a command line into its other flags and the file that --config names."""
    for index, flag in enumerate(flags):
        if flag.startswith("--config="):
            return flags[:index] + flags[index + 1 :], Path(flag.partition("=")[2])
        if flag == "--config":
            if index + 1 == len(flags):
                raise InputError("--config needs the name of a YAML file.")
            return flags[:index] + flags[index + 2 :], Path(flags[index + 1])
    return flags, None


def _merge(kind: Any, path: Path, flags: list[str]) -> list[str]:
    """Spell the file's options as flags, so that both are parsed and checked in one way."""
    config = Section.read(path, "lines of the form `option: value`", max_megabytes=1, may_be_empty=True)
    hints = get_type_hints(kind, include_extras=True)
    known = [field.name for field in dataclasses.fields(kind)]
    given = {flag[2:].partition("=")[0].replace("-", "_") for flag in flags if flag.startswith("--")}
    positional_given = bool(flags) and not flags[0].startswith("-")
    positional: dict[str, list[str]] = {}
    named: list[str] = []
    for key in config.nodes:
        name = key.replace("-", "_")
        if name not in known:
            hint = did_you_mean(name, known, "--help lists the options.")
            raise config.error(key, f"there is no option {key!r:.40}. {hint}")
        value = config.value(key)
        if value is None or name in given or f"no_{name}" in given:
            continue
        values = value if isinstance(value, list) else [value]
        if tyro.conf.Positional in get_args(hints[name]):
            positional[name] = [] if positional_given else values
        elif hints[name] is bool:
            named.append(f"--{name}" if _truth(config, key, value) else f"--no_{name}")
        else:
            named += [f"--{name}", *values]
    return [value for name in known for value in positional.get(name, [])] + flags + named


def _truth(config: Section, key: str, value: str | list[str]) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise config.error(key, f"{key} is {value!r:.40}, but must be true or false.")
    return word in ("true", "yes", "on")
