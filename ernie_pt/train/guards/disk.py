"""The room that a run needs in `--save_dir`."""

import errno
import logging
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ernie_pt.errors import InputError
from ernie_pt.runs import checkpoints
from ernie_pt.runs.options import LoopOptions
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)

_MODEL_COPIES = 3  # under two names, and the next while it is written


def warn_of_little_room(run: Run, options: LoopOptions) -> None:
    """Only a warning: some file systems do not know their free space."""
    needed, free = _bytes_needed(run, options), shutil.disk_usage(options.save_dir).free
    if free < needed:
        logger.warning(
            f"The disk of {options.save_dir} has {free / 1e6:,.1f} MB free, and the run's saves will need "
            f"about {needed / 1e6:,.1f} MB."
        )


@contextmanager
def explaining_a_full_disk(run: Run, options: LoopOptions) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"Could not write to {options.save_dir}: {error.strerror}. The run needs about "
            f"{_bytes_needed(run, options) / 1e6:,.1f} MB more there. Any checkpoints are intact; "
            "make room and run the same command again."
        ) from None


def _bytes_needed(run: Run, options: LoopOptions) -> int:
    weights = sum(math.prod(each.shape) for each in run.network.state_dict().values())
    trained = max(sum(math.prod(each.shape) for each in stage.parameters.values()) for stage in run.stages)
    present = len(checkpoints.newest_first(options.save_dir))
    # The oldest checkpoint goes only once the new one is whole.
    to_come = max(options.keep_checkpoints - present, 0) + 1
    copies = 1 if present else _MODEL_COPIES * (2 if options.best_metric else 1)
    return 4 * (to_come * (weights + 2 * trained) + copies * weights)
