"""Decides who may write to `--save_dir`, and how a step of its run is divided among ranks."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ernie_pt.errors import InputError
from ernie_pt.host.resources import free_disk_bytes
from ernie_pt.runs import checkpoints
from ernie_pt.runs.identity import refuse_changes
from ernie_pt.runs.options import BATCH_OPTIONS, LoopOptions
from ernie_pt.runs.state import RunState
from propeller_data.atomic import PARTIAL_SUFFIX, remove
from propeller_data.protocol import Share

RUN_FILE = "run.json"
BEST_FOLDER = "best"
MAX_GLOBAL_BATCH = 1 << 22
_LOCK_WAIT = 10  # seconds; the workers of a killed launcher may still be saving
_WEIGHT_FILES = ("*.pdparams", "*.safetensors", "*.bin")


def weight_files(folder: Path) -> list[Path]:
    return [path for pattern in _WEIGHT_FILES for path in folder.glob(pattern)]


def refuse_foreign_model(folder: Path, overwrite: bool = False) -> None:
    """Refuse a folder that cannot be written, or in which a run would overwrite a trained model."""
    found, best = weight_files(folder), weight_files(folder / BEST_FOLDER)
    if found + best and not (folder / RUN_FILE).exists():
        raise InputError(
            f"{(found + best)[0]} is a model that this run did not make. Choose another --save_dir."
        )
    # A run writes its model after a checkpoint, so someone has removed them. It would start from step 0.
    if found and not overwrite and not checkpoints.newest_first(folder):
        raise InputError(
            f"{found[0]} is a trained model, and there is no checkpoint to resume it from. Choose another "
            "--save_dir, or add --overwrite to start again."
        )
    if not os.path.isdir(folder):  # said before any slow preparation
        with _blaming(folder):
            free_disk_bytes(folder)


@contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder} ({error.filename or folder}: {error.strerror}). "
            "Choose another --save_dir."
        ) from None


def claim(folder: Path, until: ExitStack, overwrite: bool = False) -> None:
    """Take the folder until the stack closes or the process ends."""
    refuse_foreign_model(folder, overwrite)
    with _blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            until.enter_context(FileLock(folder / ".lock", timeout=_LOCK_WAIT, thread_local=False))
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Stop it, or choose another --save_dir."
            ) from None
    for place in (folder, folder / checkpoints.FOLDER, folder / BEST_FOLDER):
        for leftover in place.glob(f".*{PARTIAL_SUFFIX}"):
            remove(leftover)


def batch_options(options: LoopOptions) -> dict[str, int | None]:
    return {name: getattr(options, name) for name in BATCH_OPTIONS}


def plan_share(options: LoopOptions, saved: RunState | None, rank: int, ranks: int) -> Share:
    """Divide a step among the ranks. The same flags on another number of them keep the saved batch size."""
    global_batch = options.global_bsz or options.bsz * options.accum_steps * ranks
    if saved:
        if saved.batch_options != batch_options(options):
            key = "option.global_bsz"
            refuse_changes(options.save_dir, {key: saved.global_batch}, {key: global_batch})
        global_batch = saved.global_batch
    if global_batch < ranks:
        raise InputError(f"A global batch of {global_batch} is too small for {ranks} processes.")
    if global_batch > MAX_GLOBAL_BATCH:
        raise InputError(
            f"A global batch of {global_batch:,} is over the limit of {MAX_GLOBAL_BATCH:,}. "
            "Lower --bsz, --accum_steps or --global_bsz."
        )
    rows = math.ceil(global_batch / ranks)
    passes = max(options.accum_steps, math.ceil(rows / options.bsz))
    return Share(global_batch, math.ceil(rows / passes), rank, ranks)
