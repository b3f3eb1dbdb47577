"""Fills an options dataclass from flags and from `--config FILE.yaml`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import tyro
import yaml

from ernie_pt.errors import InputError, did_you_mean

T = TypeVar("T")
_MAX_CONFIG_BYTES = 1 << 20
_CONFIG_HELP = "Any option can also come from --config FILE.yaml; a flag wins over the file."


def parse_flags(kind: type[T], flags: Sequence[str], program: str | None, summary: str | None) -> T:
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
    for index, flag in enumerate(flags):
        if flag.startswith("--config="):
            return flags[:index] + flags[index + 1 :], Path(flag.partition("=")[2])
        if flag == "--config":
            if index + 1 == len(flags):
                raise InputError("--config needs the name of a YAML file.")
            return flags[:index] + flags[index + 2 :], Path(flags[index + 1])
    return flags, None


def _merge(kind: Any, config: Path, flags: list[str]) -> list[str]:
    """Spell the file's options as flags, so that both are parsed and checked in one way."""
    hints = get_type_hints(kind, include_extras=True)
    known = [field.name for field in dataclasses.fields(kind)]
    given = {flag[2:].partition("=")[0].replace("-", "_") for flag in flags if flag.startswith("--")}
    positional_given = bool(flags) and not flags[0].startswith("-")
    positional: dict[str, list[str]] = {}
    named: list[str] = []
    for key, value in _read_yaml(config).items():
        name = key.replace("-", "_")
        if name not in known:
            hint = did_you_mean(name, known, "--help lists the options.")
            raise InputError(f"{config}: there is no option {key!r}. {hint}")
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise InputError(f"{config}: {key} must be a value or a list of values.")
        if name in given or f"no_{name}" in given or value in ("", "null", "~"):
            continue
        if tyro.conf.Positional in get_args(hints[name]):
            positional[name] = [] if positional_given else values
        elif hints[name] is bool:
            named.append(f"--{name}" if _truth(config, key, value) else f"--no_{name}")
        else:
            named += [f"--{name}", *values]
    return [value for name in known for value in positional.get(name, [])] + flags + named


class _Loader(yaml.BaseLoader):
    """Builds only strings, lists and dicts: no code runs, and `1e-4` or `none` stays as typed."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        text = file.read(_MAX_CONFIG_BYTES + 1)
    if len(text) > _MAX_CONFIG_BYTES:
        raise InputError(f"{path}: a file of options may have at most {_MAX_CONFIG_BYTES >> 20} MB.")
    try:
        content = yaml.load(text, Loader=_Loader)
    except RecursionError:
        raise InputError(f"{path}: not valid YAML (it is nested beyond reason).") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: not valid YAML ({getattr(error, 'problem', error)}).") from None
    if not isinstance(content or {}, dict):
        raise InputError(f"{path}: expected lines of the form `option: value`.")
    return content or {}


def _truth(config: Path, key: str, value: Any) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise InputError(f"{config}: {key} is {value!r}, but must be true or false.")
    return word in ("true", "yes", "on")
