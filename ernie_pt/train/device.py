"""Sets a run's device up: its threads, its number format and its operators."""

import logging
from contextlib import suppress
from typing import get_args

import paddle

from ernie_pt.errors import InputError
from ernie_pt.host import cpu, paddle_build
from ernie_pt.kernels.backend import Backend, choose_backend
from ernie_pt.kernels.device import set_threads
from ernie_pt.runs import checkpoints
from ernie_pt.runs.options import LoopOptions, PrecisionName, wanted_precision
from ernie_pt.runs.record import read_run
from ernie_pt.train.stage import Run

logger = logging.getLogger(__name__)


def backend_for(run: Run) -> Backend:
    """Set the run's threads, and choose its format and operators."""
    options = run.options
    set_threads(options.threads)
    networks = [*(stage.objective for stage in run.stages), *run.frozen_networks]
    return choose_backend(kept_precision(options) or wanted_precision(options), options.fused_ops, networks)


def kept_precision(options: LoopOptions) -> str | None:
    """Give the format of the run that is being resumed, unless the options name another."""
    is_resumed = not options.overwrite and checkpoints.newest_first(options.save_dir)
    if wanted_precision(options) not in (None, "auto") or not is_resumed:
        return None
    with suppress(InputError):  # the run writes a damaged run.json anew
        if stored := read_run(options.save_dir).get("options"):
            # A run that names none is from before a GPU's default was "auto".
            name = stored.get("precision") or ("fp16" if stored.get("use_amp") else "fp32")
            return name if name in get_args(PrecisionName) else None
    return None


def announce(backend: Backend, options: LoopOptions) -> None:
    """Log what the run computes on, and what would be faster."""
    device, name, fused = paddle.device.get_device(), backend.precision.name, backend.operators.fused()
    threads = options.threads or cpu.default_threads()
    logger.info("Device %s, %s, CPU threads %d, fused operators %d.", device, name, threads, len(fused))
    if device == "cpu" and (idle := paddle_build.idle_gpus()):
        logger.warning("GPUs stand idle, because %s. %s", *idle)
    if fused and name == "fp32" and not options.precision and device == "cpu" and cpu.lists_bf16():
        logger.info("This processor has bf16 instructions, so --precision bf16 should be faster.")
