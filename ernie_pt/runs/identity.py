"""The identity of a run: the options and fingerprints that must be the same for it to resume.

Checkpoints store the keys, and a key that only one side has is not compared. So a key is never renamed
without a migration, and only `describe` turns one into words.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError

Identity = dict[str, Any]
"""JSON values, under keys such as `data`, `option.lr`, `model.hidden_size` and `task.NAME.labels`."""

TO_START_AFRESH = "choose another --save_dir, or add --overwrite to discard it and start again"
_TO_RESUME = f"Undo the change to resume it, {TO_START_AFRESH}."

_KEYS_OF_FORMAT_1 = {
    "the default rate": "default_rate",
    "trains without dropout": "skips_dropout",
    "starting weights": "starting_weights",
    "training set": "training_set",
}
_PREFIXES_OF_FORMAT_1 = {"--": "option.", "the model's ": "model.", "the teacher's ": "teacher."}


def section(name: str, values: Mapping[str, Any]) -> Identity:
    """Put `values` under the keys `NAME.KEY`."""
    return {f"{name}.{key}": value for key, value in values.items()}


def of_options(options: Any, free: Collection[str]) -> Identity:
    """List the fields of an options dataclass, but for those that are `free` to change."""
    return section("option", {name: value for name, value in asdict(options).items() if name not in free})


def describe(key: str) -> str:
    """Word a key for a message."""
    kind, _, rest = key.partition(".")
    if kind == "option":
        return f"--{rest}"
    if kind in ("model", "teacher"):
        return f"the {kind}'s {rest}"
    if kind == "task":
        return "'s ".join(rest.rsplit(".", 1))
    return rest or key.replace("_", " ")


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values as they would come back from a file."""
    return json.loads(json.dumps(values, default=str))


def refuse_changes(folder: Path, stored: Identity, wanted: Identity, remedy: str = _TO_RESUME) -> None:
    """Raise `InputError`, listing each key that both have and on which they differ."""
    changes = [
        f"\n  {describe(key)}: was {stored[key]}, now {value}"
        for key, value in as_json(wanted).items()
        if key in stored and stored[key] != value
    ]
    if changes:
        raise InputError(f"{folder} holds a different run:{''.join(changes)}\n{remedy}")


def from_format_1(stored: Identity) -> Identity:
    """Migrate the identity of a version 1 checkpoint, whose keys were the words of the message."""
    prefixes = {f"{task}'s ": f"task.{task}." for task in stored.get("tasks", ())} | _PREFIXES_OF_FORMAT_1

    def migrated(key: str) -> str:
        if key in _KEYS_OF_FORMAT_1:
            return _KEYS_OF_FORMAT_1[key]
        if stored.get("job") == "fit" and key not in ("job", "tensors"):  # its options had no dashes
            return f"option.{key}"
        return next(
            (new + key.removeprefix(old) for old, new in prefixes.items() if key.startswith(old)), key
        )

    return {migrated(key): value for key, value in stored.items()}
