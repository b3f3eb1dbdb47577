"""Estimates the room that a run needs in `--save_dir`, and explains a full disk."""

import errno
import logging
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ernie_pt.errors import InputError
from ernie_pt.runs import checkpoints
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)

_MODEL_COPIES = 2  # a pretrained model is saved under two names


def peak_bytes(checkpoint: int, models: int, keep: int) -> int:
    """Give the most that a run's folder holds, from the size of one checkpoint and of its saved models."""
    return models + checkpoint * (keep + 1)  # the oldest goes only once the new one is whole


def warn_of_little_room(run: Run) -> None:
    """Warn if the saves will not fit. It is no refusal, as some file systems do not know their free space."""
    folder = run.options.save_dir
    needed, free = _bytes_to_come(run), shutil.disk_usage(folder).free
    if free < needed:
        logger.warning(
            f"The disk of {folder} has {free / 1e6:,.1f} MB free, and the run's saves will need "
            f"about {needed / 1e6:,.1f} MB."
        )


@contextmanager
def explaining_a_full_disk(run: Run) -> Iterator[None]:
    """Turn a write that found no room into a message that says how much the run needs."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"Could not write to {run.options.save_dir}: {error.strerror}. The run needs about "
            f"{_bytes_to_come(run) / 1e6:,.1f} MB more there. Any checkpoints are intact; "
            f"make room and run the same command again{' without --overwrite' * run.options.overwrite}."
        ) from None


def _bytes_to_come(run: Run) -> int:
    """Estimate, from the sizes of the tensors, how much the folder has yet to grow."""
    options = run.options
    weights = sum(math.prod(each.shape) for each in run.network.state_dict().values())
    trained = max(sum(math.prod(each.shape) for each in stage.parameters.values()) for stage in run.stages)
    moments = trained * max(stage.optimizer.moments_per_weight for stage in run.stages)
    present = len(checkpoints.newest_first(options.save_dir))
    models = 0 if present else _MODEL_COPIES * (2 if options.best_metric else 1)
    return peak_bytes(
        4 * (weights + moments), 4 * weights * models, max(options.keep_checkpoints - present, 0)
    )
