"""A task file's YAML, as plain strings with the line of each. YAML's own types would make `no` false."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import yaml

from ernie_pt.errors import InputError, did_you_mean
from ernie_pt.text.lines import read_lines

MAX_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Section:
    """A mapping. Each getter gives an empty value for a key that is absent or empty."""

    path: Path
    line: int
    nodes: dict[str, yaml.Node]
    lines: dict[str, int]

    @classmethod
    def read(cls, path: Path) -> "Section":
        lines, size = [], 0
        for _, line in read_lines(path):
            size += len(line) + 1
            if size > MAX_CHARACTERS:
                raise InputError(f"{path}: a task file may have at most {MAX_CHARACTERS:,} characters.")
            lines.append(line)
        try:
            root = yaml.compose("\n".join(lines), Loader=yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            place = f"{path}, line {mark.line + 1}" if mark else path
            raise InputError(
                f"{place}: not valid YAML ({getattr(error, 'problem', None) or error!r:.100})."
            ) from None
        if root is None:
            raise InputError(f"{path} has no tasks.")
        return cls._of(path, root)

    @classmethod
    def _of(cls, path: Path, node: yaml.Node, may_merge: bool = True) -> "Section":
        section = cls(path, node.start_mark.line + 1, {}, {})
        if not isinstance(node, yaml.MappingNode):
            raise section.error("", "expected a task's name, with its `key: value` lines indented below it.")
        for key, value in node.value:
            name, line = (
                str(key.value).strip() if isinstance(key, yaml.ScalarNode) else "",
                key.start_mark.line + 1,
            )
            if name in section.nodes:
                raise InputError(f"{path}, line {line}: {name!r:.40} is also on line {section.lines[name]}.")
            section.nodes[name], section.lines[name] = value, line
        if may_merge and "<<" in section.nodes:
            base = cls._of(path, section.nodes.pop("<<"), may_merge=False)
            return cls(path, section.line, base.nodes | section.nodes, base.lines | section.lines)
        return section

    def error(self, key: str, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines.get(key, self.line)}: {message}")

    def refuse_unknown(self, known: Collection[str]) -> None:
        for key in self.nodes:
            if key not in known:
                raise self.error(key, f"there is no key {key!r:.40}. {_hint(key, known)}")

    def section(self, key: str) -> "Section":
        return self._of(self.path, self.nodes[key])

    def is_section(self, key: str) -> bool:
        return isinstance(self.nodes.get(key), yaml.MappingNode)

    def texts(self, key: str) -> list[str]:
        """A list, or one value."""
        node = self.nodes.get(key)
        if node is None or (isinstance(node, yaml.ScalarNode) and node.value in ("", "~", "null")):
            return []
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise self.error(key, f"{key} must be a value or a list of values.")
        return [item.value.strip() for item in items]

    def text(self, key: str) -> str:
        values = self.texts(key)
        if len(values) > 1:
            raise self.error(key, f"{key} must be one value.")
        return values[0] if values else ""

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
        """Relative to the task file, with either kind of slash."""
        paths = [self.path.parent / Path(each).expanduser() for each in (name, name.replace("\\", "/"))]
        for path in paths:
            if path.exists():
                return path
        raise self.error(key, f"there is no file {str(paths[0])!r}. Paths are relative to the task file.")


def _hint(word: str, known: Collection[str]) -> str:
    return did_you_mean(word.lower(), known, f"Known: {', '.join(known)}.")
