"""The one YAML reader: mappings of plain strings, with the line of each key.

Values stay as typed, because YAML's own types would make the label `no` false. No tag runs any code.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from ernie_pt.errors import InputError, did_you_mean
from ernie_pt.text.lines import read_text

_NULLS = ("", "~", "null")


@dataclass(frozen=True)
class Section:
    """A YAML mapping. Each getter gives an empty value for a key that is absent or empty."""

    path: Path
    line: int
    nodes: dict[str, yaml.Node]
    lines: dict[str, int]
    expected: str
    """How a mapping looks in this kind of file, for the message about anything else."""

    @classmethod
    def read(
        cls,
        path: Path,
        expected: str,
        *,
        max_megabytes: int = 4,
        may_be_empty: bool = False,
    ) -> "Section":
        """Read the mapping at the top of a file."""
        root, empty = _compose(path, max_megabytes), cls(path, 1, {}, {}, expected)
        if root and root.value:
            return empty._child(root)
        if not may_be_empty:
            raise InputError(f"{path} is empty: expected {expected}.")
        return empty

    @classmethod
    def of(cls, values: dict[str, Any], name: str, expected: str) -> "Section":
        """Take plain Python values as if they were a file called `name` in the working directory."""
        return cls(Path(name), 0, {}, {}, expected)._child(_node(values))

    def _child(self, node: yaml.Node, may_merge: bool = True) -> "Section":
        """Read a mapping of the same file. Its own keys win over those that `<<` merges in."""
        section = replace(self, line=_line(node), nodes={}, lines={})
        if not isinstance(node, yaml.MappingNode):
            raise section.error("", f"expected {self.expected}.")
        for key, value in node.value:
            name = key.value.strip() if isinstance(key, yaml.ScalarNode) else ""
            line = _line(key)
            if name in section.nodes and not _are_same(section.nodes[name], value):
                raise InputError(
                    f"{self.path}, line {line}: {name!r:.40} is also on line {section.lines[name]}. "
                    "No key may be given twice with different values."
                )
            section.nodes[name], section.lines[name] = value, line
        if may_merge and "<<" in section.nodes:
            base = self._child(section.nodes.pop("<<"), may_merge=False)
            return replace(section, nodes=base.nodes | section.nodes, lines=base.lines | section.lines)
        return section

    def error(self, key: str, message: str) -> InputError:
        """Make an error that names the line of `key`, or else the line of this mapping."""
        line = self.lines.get(key, self.line)
        return InputError(f"{self.path}, line {line}: {message}" if line else f"{self.path}: {message}")

    def refuse_unknown(self, known: Collection[str]) -> None:
        for key in self.nodes:
            if key not in known:
                raise self.error(key, f"there is no key {key!r:.40}. {_hint(key, known)}")

    def section(self, key: str) -> "Section":
        return self._child(self.nodes[key])

    def is_section(self, key: str) -> bool:
        return isinstance(self.nodes.get(key), yaml.MappingNode)

    def value(self, key: str) -> str | list[str] | None:
        """Give a value or a list of values exactly as written, or None for no value."""
        node = self.nodes.get(key)
        if node is None:
            return None
        if isinstance(node, yaml.ScalarNode):
            return None if node.value in _NULLS else node.value
        if isinstance(node, yaml.MappingNode) or not all(isinstance(i, yaml.ScalarNode) for i in node.value):
            line = f" (line {self.lines[key]})" if self.lines[key] else ""
            raise InputError(f"{self.path}: {key} must be a value or a list of values{line}.")
        return [item.value for item in node.value]

    def texts(self, key: str) -> list[str]:
        """Give a list, or one value as a list, without the spaces around each item."""
        value = self.value(key) or []
        return [text.strip() for text in ([value] if isinstance(value, str) else value)]

    def text(self, key: str) -> str:
        values = self.texts(key)
        if len(values) > 1:
            raise self.error(key, f"{key} must be one value.")
        return values[0] if values else ""

    def switch(self, key: str) -> bool:
        word = self.text(key).lower()
        if word not in ("", "false", "no", "off", "0", "true", "yes", "on", "1"):
            raise self.error(key, f"{key} is {self.text(key)!r:.40}, but must be true or false.")
        return word in ("true", "yes", "on", "1")

    def number(self, key: str, low: float, high: float) -> float | None:
        if not self.text(key):
            return None
        try:
            value = float(self.text(key))
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise self.error(key, f"{key} is {self.text(key)!r:.40}, but must be from {low} to {high}.")
        return value

    def require_among(self, key: str, value: str, known: Collection[str]) -> str:
        if value not in known:
            raise self.error(key, f"{key} cannot be {value!r:.40} here. {_hint(value, known)}")
        return value

    def file(self, key: str, name: str) -> Path:
        """Find the file `name`, which is relative to this file and may have either kind of slash."""
        paths = [self.path.parent / Path(each).expanduser() for each in (name, name.replace("\\", "/"))]
        for path in paths:
            if path.exists():
                return path
        hint = " Paths are relative to this file." if self.line else ""
        raise self.error(key, f"there is no file {str(paths[0])!r}.{hint}")


def _compose(path: Path, max_megabytes: int) -> yaml.Node | None:
    """Parse a file into PyYAML's nodes, which know their lines."""
    limit = max_megabytes << 20
    text = read_text(path, limit + 1)
    if len(text) > limit:
        raise InputError(f"{path}: such a file may have at most {max_megabytes} MB.")
    text = re.sub("(?m)^\ufeff+", "", text)  # joined files have a byte-order mark at each seam
    try:
        return yaml.compose(text, Loader=yaml.BaseLoader)
    except RecursionError:
        raise InputError(f"{path}: not valid YAML (it is nested beyond reason).") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(
            f"{path}, line {line}: not valid YAML (a bad byte or a control character). Save it as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else path
        raise InputError(f"{place}: not valid YAML ({error.problem!s:.100}).") from None


def _node(value: Any) -> yaml.Node:
    if isinstance(value, Mapping):
        return yaml.MappingNode("", [(_node(key), _node(item)) for key, item in value.items()])
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return yaml.SequenceNode("", [_node(item) for item in value])
    text = "" if value is None else str(value)
    return yaml.ScalarNode("", text.lower() if isinstance(value, bool) else text)


def _line(node: yaml.Node) -> int:
    """Give the line on which a node starts, or 0 if it is not from a file."""
    return node.start_mark.line + 1 if node.start_mark else 0


def _are_same(first: yaml.Node, second: yaml.Node) -> bool:
    """Tell whether two nodes are the same value, or the same list of values."""
    if isinstance(first, yaml.SequenceNode) and isinstance(second, yaml.SequenceNode):
        items = [*first.value, *second.value]
        are_values = all(isinstance(item, yaml.ScalarNode) for item in items)
        return are_values and [each.value for each in first.value] == [each.value for each in second.value]
    return isinstance(first, yaml.ScalarNode) and first.value == second.value


def _hint(word: str, known: Collection[str]) -> str:
    return did_you_mean(word.lower(), known, f"Known: {', '.join(known)}.")
