"""Tasks that a Python program gives as a dict, with the keys of a task file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ernie_pt.errors import InputError
from ernie_pt.tasks.given.rows import Rows

_FILE_NAME = re.compile(r"\S*\.(txt|[ct]sv|jsonl?|conllu?|bio|parquet|arrow|xlsx|gz|bz2|xz|zst)")


class GivenTasks:
    """The tasks' settings, in which each iterable of rows is replaced by its name in `rows`.

    A run records only `NAME`, so the rows are never copied into its folder.
    """

    NAME = "the given tasks"

    def __init__(self, tasks: Mapping[str, Any]) -> None:
        if not tasks:
            raise InputError("The dict of tasks is empty.")
        self.rows: dict[str, Rows] = {}
        self.settings = {name: self._settings(name, settings) for name, settings in tasks.items()}

    def __str__(self) -> str:
        return self.NAME

    def __deepcopy__(self, memo: Any) -> "GivenTasks":
        return self

    def _settings(self, task: str, settings: Any) -> Any:
        if not isinstance(settings, Mapping):
            return settings
        splits = [split for split in ("train", "dev", "test", "passages") if split in settings]
        return dict(settings) | {split: self._data(f"{task}'s {split}", settings[split]) for split in splits}

    def _data(self, name: str, value: Any) -> Any:
        if value is None or isinstance(value, str | os.PathLike):
            return value
        if isinstance(value, Mapping):
            return {variant: self._data(f"{name} {variant}", each) for variant, each in value.items()}
        rows = Rows.of(value, f"{name} rows")
        if rows.items and all(map(_names_a_file, rows.items)):
            return rows.items
        self.rows[rows.name] = rows
        return rows.name


if TYPE_CHECKING:
    TasksOption = Path | str | Mapping[str, Mapping[str, Any]] | GivenTasks
else:  # a flag can only name a file
    TasksOption = Path


def file_or_tasks(given: TasksOption) -> Path | GivenTasks:
    """Take a dict for the tasks themselves, and anything else for the name of a task file."""
    if isinstance(given, GivenTasks):
        return given
    return GivenTasks(given) if isinstance(given, Mapping) else Path(given)


def _names_a_file(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return _FILE_NAME.fullmatch(item) is not None or (bool(item.strip(".")) and os.path.exists(item))
