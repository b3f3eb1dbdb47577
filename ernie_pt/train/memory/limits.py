"""Refuses a micro-batch that cannot fit, and finds the largest that would."""

import logging
import math
from dataclasses import dataclass

from ernie_pt.errors import InputError
from ernie_pt.host.exhaustion import OutOfMemoryError, remedy
from ernie_pt.host.resources import in_bytes
from ernie_pt.kernels.device import on_cuda
from ernie_pt.kernels.precision import Precision
from ernie_pt.train.memory import footprint, meter
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)

_PROBE_ROWS = 4
_BYTES_A_ROW_AND_WIDTH = 512 * 8  # 512 tokens, and two floats for each input and output of a matrix
_FILLED_SHARE = 0.85  # the rest is for longer batches, fragments and the loaders
_SURELY_TOO_MUCH = 1.25


def foreseen_exhaustion(run: Run, precision: Precision) -> OutOfMemoryError | None:
    """Give the refusal of a micro-batch that cannot fit, and warn of one that may not.

    Linux ends such a process without a word, and merely reading a huge batch takes minutes.
    """
    stage, rows, room = run.stages[-1], run.share.micro_batch, meter.room()
    fixed = _lasting_bytes(run)
    widths = sum(sum(each.shape) for each in stage.objective.parameters() if each.ndim > 1)
    if rows <= _PROBE_ROWS or fixed + rows * widths * _BYTES_A_ROW_AND_WIDTH < room.usable:
        return None  # most runs are spared the measurement
    try:
        found = footprint.measure(stage, precision, _PROBE_ROWS, footprint.forward_pass)
    except InputError:  # bad data is for the run to report, on every rank
        return None
    if found is None:
        return None
    rows = _real_rows(run, found)
    needed = fixed + rows * found.row_bytes
    if needed <= room.usable:
        return None
    message = (
        f"A pass of {rows:,} examples needs at least {in_bytes(needed)} of memory, and this process can have "
        f"{in_bytes(room.usable)}{' on the GPU' if on_cuda() else ''}. {remedy(run.options)}"
    )
    if needed > _SURELY_TOO_MUCH * room.most:
        return OutOfMemoryError(message)
    logger.warning(message)
    return None


@dataclass(frozen=True)
class Baseline:
    """What a dry run measures before its steps, to find the largest micro-batch after them."""

    fixed_bytes: float
    """The memory that does not depend on the batch."""
    rows: int
    row_bytes: float

    @classmethod
    def measure(cls, run: Run, precision: Precision) -> "Baseline | None":
        fixed, rows = _lasting_bytes(run) + _trained_bytes(run), run.share.micro_batch
        found = footprint.measure(run.stages[-1], precision, max(rows, 2), footprint.every_pass)
        return cls(fixed, _real_rows(run, found), found.row_bytes) if found else None

    def largest_rows(self, step_peak: int, peak: int) -> int:
        """Extrapolate from the peak bytes of the steps alone, and of the whole run with its save."""
        # The gaps between tensors grow with the batch too, and can outweigh them.
        row_bytes = max(self.row_bytes, (step_peak - self.fixed_bytes) / self.rows)
        return self.rows + max(int((_FILLED_SHARE * meter.room().usable - peak) / row_bytes), 0)


def _trained_bytes(run: Run) -> int:
    return 4 * sum(math.prod(each.shape) for each in run.stages[-1].parameters.values())


def _lasting_bytes(run: Run) -> float:
    """Add the optimizer's moments to the memory that is already in use."""
    holders = run.share.ranks if run.options.shard_optimizer else 1
    return meter.room().used + run.stages[-1].optimizer.moments_per_weight * _trained_bytes(run) / holders


def _real_rows(run: Run, found: footprint.Footprint) -> int:
    return math.ceil(min(run.share.micro_batch, found.step_rows / run.share.ranks))
