"""Checkpoints: folders that appear whole or not at all, and are verified before use."""

import errno
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ernie_pt.errors import InputError
from ernie_pt.runs.identity import from_format_1
from ernie_pt.runs.state import RunState
from propeller_data.atomic import PARTIAL_SUFFIX, atomic_path, remove
from propeller_data.shards.shard import file_checksum
from propeller_data.versions import refuse_newer

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
FOLDER = "checkpoints"
_STATE, _WEIGHTS, _MOMENTS, _INDEX = "state.json", "weights.safetensors", "moments.safetensors", "index.json"
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Checkpoint:
    path: Path

    def state(self) -> RunState:
        state = RunState(**json.loads((self.path / _STATE).read_text("utf-8")))
        if self._index()["format_version"] == 1:
            state.identity = from_format_1(state.identity)
        return state

    def weights(self) -> Arrays:
        return load_file(self.path / _WEIGHTS)

    def moments(self) -> Arrays:
        return load_file(self.path / _MOMENTS)

    def damage(self, files: tuple[str, ...] = (_STATE, _WEIGHTS, _MOMENTS)) -> str | None:
        """Say what is wrong with `files`, or return None if they match their checksums."""
        try:
            index = self._index()
            refuse_newer(self.path, index["format_version"], FORMAT_VERSION)
            changed = [name for name in files if file_checksum(self.path / name) != index["sha256"][name]]
        except InputError:
            raise
        except FileNotFoundError as error:
            return f"{Path(error.filename).name} is missing"
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return f"a file cannot be read: {error.strerror}"
        except (ValueError, KeyError, TypeError):
            return f"{_INDEX} cannot be read"
        return f"{changed[0]} does not match its checksum" if changed else None

    def _index(self) -> dict[str, Any]:
        return json.loads((self.path / _INDEX).read_text("utf-8"))


def newest_first(save_dir: Path) -> list[Checkpoint]:
    found = [path for path in (save_dir / FOLDER).glob("step-*") if re.fullmatch(r"step-\d+", path.name)]
    return [Checkpoint(path) for path in sorted(found, key=_step_of, reverse=True)]


def states(save_dir: Path) -> Iterator[RunState]:
    """Yield the saved states, newest first. It is quick, as it does not verify the tensors."""
    return (each.state() for each in newest_first(save_dir) if not each.damage((_STATE,)))


def newest_state(save_dir: Path) -> RunState | None:
    return next(states(save_dir), None)


def newest_intact(save_dir: Path) -> Checkpoint | None:
    """Find the newest checkpoint that passes every checksum, warning of damaged ones.

    None if there are none.
    """
    checkpoints = newest_first(save_dir)
    for checkpoint in checkpoints:
        damage = checkpoint.damage()
        if damage is None:
            return checkpoint
        logger.warning("The checkpoint %s is damaged (%s), and is not used.", checkpoint.path, damage)
    if checkpoints:
        raise InputError(
            f"No checkpoint in {save_dir / FOLDER} is intact. Restore one, or start a run in another "
            f"--save_dir; --from_pretrained {save_dir} keeps the weights."
        )
    return None


def save(save_dir: Path, state: RunState, weights: Arrays, moments: Arrays, keep: int) -> None:
    """Write a checkpoint, and remove all but the newest `keep`."""
    path = save_dir / FOLDER / f"step-{state.step:08d}"
    path.parent.mkdir(exist_ok=True)
    with atomic_path(path) as scratch:
        _write(scratch, state, weights, moments)
        _discard(path)  # a damaged one that the run fell back from
    kept = [each for each in newest_first(save_dir) if _step_of(each.path) <= state.step][:keep]
    for checkpoint in newest_first(save_dir):
        if checkpoint not in kept:
            _discard(checkpoint.path)


def discard_after(save_dir: Path, step: int) -> None:
    """Remove the checkpoints after `step`, oldest first, such as damaged ones that a run fell back from."""
    for checkpoint in reversed(newest_first(save_dir)):
        if _step_of(checkpoint.path) > step:
            _discard(checkpoint.path)


def _write(folder: Path, state: RunState, weights: Arrays, moments: Arrays) -> None:
    folder.mkdir()
    (folder / _STATE).write_text(json.dumps(asdict(state)), "utf-8")
    for name, arrays in ((_WEIGHTS, weights), (_MOMENTS, moments)):
        # safetensors silently scrambles an array that is not in C order.
        ordered = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        try:
            save_file(ordered, folder / name)
        except SafetensorError as error:  # it hides the system's error, nearly always a full disk
            raise OSError(errno.ENOSPC, str(error)) from None
    digests = {name: file_checksum(folder / name) for name in (_STATE, _WEIGHTS, _MOMENTS)}
    (folder / _INDEX).write_text(json.dumps({"format_version": FORMAT_VERSION, "sha256": digests}), "utf-8")


def _discard(path: Path) -> None:
    """Remove a checkpoint. It is renamed first, so that a kill leaves no half under its own name."""
    if path.exists():
        remove(path.rename(path.with_name(f".{path.name}.old{PARTIAL_SUFFIX}")))


def _step_of(path: Path) -> int:
    return int(path.name.removeprefix("step-"))
