"""Finds the runs of a report, and names them."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.runs.folder import RUN_FILE
from ernie_pt.runs.metrics import METRICS_FILE


def find_runs(paths: list[Path], warnings: list[str]) -> list[Path]:
    """Find the run folders, and add to `warnings` what is left out.

    What is no run is passed over, since a shell's `runs/*` names that too.
    """
    found: dict[str, Path] = {}
    others: list[Path] = []
    inner: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name the --save_dir of a run.")
        folders = [path.parent] if path.name == METRICS_FILE else sorted(_runs_under(path, warnings))
        if path in folders:  # a run that is named stands for itself alone
            folders, inner = [path], inner + folders
        for folder in folders:
            if os.path.lexists(folder / METRICS_FILE):
                found.setdefault(os.path.realpath(folder), Path(os.path.abspath(folder)))
            else:
                others.append(folder)
        others += [] if folders else [path]
    if not found:
        raise InputError(f"{others[0]} has no {METRICS_FILE}. Name the --save_dir of a run that has started.")
    if others:
        warnings.append(f"Left out, with no {METRICS_FILE}: {', '.join(map(str, others))}.")
    if unnamed := [str(each) for each in inner if os.path.realpath(each) not in found and each not in others]:
        warnings.append(f"Left out, as they are inside a run that was named: {', '.join(unnamed)}.")
    return list(found.values())


def _runs_under(top: Path, warnings: list[str]) -> Iterator[Path]:
    """Search to any depth, though not below a hidden folder. Links come last, so a run keeps its own name."""
    waiting, seen = deque([top] if top.is_dir() else []), set()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            warnings.append(f"Left out {folder}, which cannot be read: {error.strerror}.")
            continue
        if any(entry.name in (METRICS_FILE, RUN_FILE) for entry in entries):
            yield folder
        if folder != top and folder.name.startswith("."):
            continue
        for entry in entries:
            if not entry.is_symlink():
                waiting.extendleft([Path(entry)] if entry.is_dir() else [])
            elif os.path.isdir(entry) and not Path(real).is_relative_to(os.path.realpath(entry)):
                waiting.append(Path(entry))


def short_names(folders: list[Path]) -> list[str]:
    """Name each folder by the shortest end of its path that no other has."""

    def name(folder: Path) -> str:
        ends = (folder.parts[-length:] for length in range(1, len(folder.parts) + 1))
        own = (end for end in ends if sum(other.parts[-len(end) :] == end for other in folders) == 1)
        return str(Path(*next(own)))

    return list(map(name, folders))
