"""`--overwrite`: removes what an earlier run wrote in `--save_dir`, and nothing that the new one reads."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ernie_pt.errors import InputError
from ernie_pt.runs import checkpoints, written
from ernie_pt.runs.folder import BEST_FOLDER, RUN_FILE, weight_files
from ernie_pt.runs.options import LoopOptions
from ernie_pt.runs.record import read_run
from propeller_data.atomic import remove

logger = logging.getLogger(__name__)

_MODEL_OPTIONS = ("from_pretrained", "weights", "teacher", "student")


def check(options: LoopOptions) -> None:
    """Refuse to remove another tool's work, the new run's starting model, or a requeued job's progress."""
    folder = options.save_dir
    saves = [each.path for each in checkpoints.newest_first(folder)]
    if (job := _earlier_job(folder)) is None:
        if found := [*weight_files(folder), *weight_files(folder / BEST_FOLDER), *saves]:
            raise InputError(
                f"--overwrite removes only what a run wrote, and no readable {RUN_FILE} says that one made "
                f"{found[0]}. Remove it yourself, or choose another --save_dir."
            )
        return
    places = (folder, folder / BEST_FOLDER)
    doomed = [*saves, *(path for place in places for path in written.model_files(place, job))]
    for name in _MODEL_OPTIONS:
        given = _existing([getattr(options, name, None)])
        if given & _existing(places) or any(_holds(path, given) for path in doomed):
            raise InputError(
                f"--overwrite would remove --{name} {getattr(options, name)}, which this run needs. "
                "Copy it elsewhere first, or choose another --save_dir."
            )
    if saves and os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0"):
        raise InputError(
            f"Slurm has requeued this job, and --overwrite would discard its progress in {folder}. "
            "Submit it without --overwrite to resume."
        )


def clear(options: LoopOptions, inputs: Iterable[Path] | None) -> None:
    """Remove the earlier run, while holding its folder. With `inputs` unknown, all built data stays."""
    check(options)
    folder, best = options.save_dir, options.save_dir / BEST_FOLDER
    if (job := _earlier_job(folder)) is None:
        return
    needed = _existing([*(inputs or ()), *_named(options)])
    doomed = written.logs(folder, job) + ([] if inputs is None else written.built_data(folder))
    for place in (best, folder):
        tokenizer = written.tokenizer_files(place)
        is_read = needed & _existing([place, *tokenizer])  # its files mean something only together
        doomed += [*written.predictions(place), *([] if is_read else tokenizer)]
        doomed += written.model_files(place, job)
    doomed = [path for path in doomed if not _holds(path, needed)]
    # Checkpoints go first and weights last, so what a kill leaves is either whole or refused as a resume.
    checkpoints.discard_after(folder, -1)
    for path in doomed:
        remove(path)
    for emptied in sorted({path.parent for path in doomed} - {folder}, reverse=True):
        with suppress(OSError):  # the user has files there
            emptied.rmdir()
    logger.info("Removed the earlier run in %s. To resume this one, leave out --overwrite.", folder)


def _earlier_job(folder: Path) -> str | None:
    """Name the job that wrote the folder, from its record or else from a checkpoint."""
    with suppress(InputError):
        # `read_run` takes a folder called best for its parent's.
        if (folder / RUN_FILE).is_file() and isinstance(job := read_run(folder).get("job"), str):
            return job
    state = checkpoints.newest_state(folder)
    return state.identity.get("job") if state else None


def _named(options: LoopOptions) -> list[object]:
    """List the value of every option but `save_dir`, since any of them may be a path."""
    values = [value for name, value in vars(options).items() if name != "save_dir"]
    return [each for value in values for each in (value if isinstance(value, list) else [value])]


def _existing(values: Iterable[object]) -> set[Path]:
    """Resolve those of the values that name a file or a folder."""
    names = (os.path.expanduser(value) for value in values if isinstance(value, str | Path))
    return {Path(name).resolve() for name in names if os.path.exists(name)}


def _holds(path: Path, others: set[Path]) -> bool:
    """Tell whether `path` is one of the resolved `others`, or a folder with one inside."""
    resolved = path.resolve()
    return any(other.is_relative_to(resolved) for other in others)
