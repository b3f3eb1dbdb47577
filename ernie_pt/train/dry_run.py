"""`--dry_run`: the real loop on a few steps of each stage, in a temporary folder, scaled up to the run."""

import copy
import logging
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
from paddle import nn

from ernie_pt.errors import InputError
from ernie_pt.host import resources
from ernie_pt.kernels.device import device_peak_bytes
from ernie_pt.kernels.precision import Precision
from ernie_pt.runs import checkpoints
from ernie_pt.runs.identity import refuse_changes
from ernie_pt.runs.metrics import Metrics
from ernie_pt.runs.options import LoopOptions
from ernie_pt.train.estimate import Estimate
from ernie_pt.train.guards import disk
from ernie_pt.train.memory.limits import Baseline
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run, Stage
from propeller_data.protocol import Share

logger = logging.getLogger(__name__)

_COUNTED_STEPS, _COUNTING_SECONDS = 200, 5  # reading a step costs far less than training on it


@dataclass
class Clock:
    """A display that shows nothing, and times the steps, the evaluation and the save."""

    speeds: dict[str, list[float]] = field(default_factory=dict)
    """Tokens a second, of each step of each stage."""
    evaluation: float = 0.0
    save: float = 0.0
    loader_bytes: int = 0
    step_peak: int = 0
    """The peak resident bytes before the last evaluation and save."""
    _last: float = 0.0

    def advance(self) -> None:
        self.loader_bytes = max(self.loader_bytes, resources.children_bytes())
        self.step_peak = resources.peak_bytes()

    def write(self, record: Metrics) -> None:
        if "tokens_per_s" in record:
            self.speeds.setdefault(record["stage"], []).append(record["tokens_per_s"])
        else:
            self.evaluation = time.perf_counter() - self._last
        self._last = time.perf_counter()

    def close(self) -> None:
        self.save = time.perf_counter() - self._last

    def speed(self, stage: Stage) -> float:
        """Give the median speed of the later steps. The first also allocate, and wait for the loaders."""
        speeds = self.speeds[stage.name]
        return statistics.median(speeds[len(speeds) // 2 :])


def rehearse(run: Run, carry_out: Callable[[Run, Callable[[Precision], None]], object]) -> Estimate | None:
    """Take a few steps of `run`, and print and return the estimate on the leader.

    `save_dir` is only read, and the weights end as they began.
    """
    options, ranks, clock = run.options, Ranks(run.share.rank, run.share.ranks), Clock()
    steps_done = 0 if options.overwrite else _steps_done(run, options.save_dir)
    free_disk = resources.free_disk_bytes(options.save_dir)
    stages = [replace(stage, steps=min(stage.steps, options.dry_run_steps)) for stage in run.stages]
    stages[:-1] = [replace(stage, evaluation=None) for stage in stages[:-1]]
    baseline: Baseline | None = None

    def measure_rows(precision: Precision) -> None:
        nonlocal baseline
        with suppress(InputError):  # bad data is for the run to report, on every rank
            baseline = Baseline.measure(run, precision) if ranks.is_leader else None

    logger.info("Dry run: up to %d steps of each stage (--dry_run_steps).", options.dry_run_steps)
    with tempfile.TemporaryDirectory(prefix="ernie-pt-dry-run-") as scratch:
        folder = Path(scratch) / "run"
        with _weights_kept(run.network, Path(scratch) / "weights.npz"):
            brief = replace(run, stages=stages, screen=lambda *steps: clock, options=_brief(options, folder))
            carry_out(brief, measure_rows)
            peak = max(ranks.gather(resources.peak_bytes()))
        checkpoint = _size(folder / checkpoints.FOLDER)
        published = _size(folder) - checkpoint
    device_peak = max(ranks.gather(device_peak_bytes()))
    counts = ranks.sum({stage.name: _tokens_per_step(stage, run.share) for stage in run.stages})
    if not ranks.is_leader or any(stage.name not in clock.speeds for stage in run.stages):
        return None

    steps = sum(stage.steps for stage in run.stages)
    tokens = sum(stage.steps * counts[stage.name] for stage in run.stages)
    paces = [(stage.steps, counts[stage.name] / clock.speed(stage)) for stage in run.stages]
    steps_per_pass = run.stages[-1].stream.steps_per_pass(run.share.global_batch)
    trained = {path: int(each.size) for stage in run.stages for path, each in stage.parameters.items()}
    estimate = Estimate(
        parameters=sum(int(each.size) for each in run.network.parameters()),
        trained_parameters=sum(trained.values()),
        steps=steps,
        steps_done=steps_done,
        tokens=round(tokens),
        passes=steps / steps_per_pass if steps_per_pass else None,
        tokens_per_s=tokens / sum(count * seconds for count, seconds in paces),
        seconds=seconds_left(paces, steps_done, clock, options),
        memory_bytes=peak,
        loader_bytes=clock.loader_bytes,
        device_bytes=device_peak or None,
        largest_bsz=baseline.largest_rows(device_peak or clock.step_peak, device_peak or peak)
        if baseline
        else None,
        disk_bytes=disk.peak_bytes(checkpoint, published, options.keep_checkpoints),
        free_disk_bytes=free_disk,
    )
    print(estimate.table(), flush=True)
    return estimate


def _steps_done(run: Run, folder: Path) -> int:
    """Count the steps of the run that is in `folder`, and refuse what its resume would."""
    stored = checkpoints.newest_state(folder)
    if stored:
        refuse_changes(folder, stored.identity, {"job": run.job, **run.identity})
    return stored.step if stored else 0


def _brief(options: LoopOptions, folder: Path) -> LoopOptions:
    """Copy the options for a run in `folder` that evaluates and saves once, and writes to no board."""
    brief = copy.copy(options)
    brief.save_dir, brief.log_steps, brief.keep_checkpoints, brief.max_time = folder, 1, 1, None
    brief.eval_steps = brief.save_steps = brief.save_minutes = 0
    brief.patience, brief.overwrite = None, False
    brief.tensorboard, brief.wandb = False, None
    return brief


@contextmanager
def _weights_kept(network: nn.Layer, file: Path) -> Iterator[None]:
    """Restore the weights after the block. The copy is on disk, so that it does not count as memory."""
    tensors = list(network.state_dict().values())
    np.savez(file, *(tensor.numpy() for tensor in tensors))
    try:
        yield
    finally:
        with np.load(file) as stored:
            for tensor, array in zip(tensors, stored.values(), strict=True):
                tensor.set_value(array)


def _tokens_per_step(stage: Stage, share: Share) -> float:
    """Estimate the mean number of tokens in a step of this rank."""
    counts, deadline = [], time.monotonic() + _COUNTING_SECONDS
    with closing(stage.stream.open(share)) as steps:
        for step in islice(steps, min(stage.steps, _COUNTED_STEPS)):
            counts.append(sum(stage.objective.counts(batch).get("tokens", 0) for batch in step.batches))
            if time.monotonic() > deadline:
                break
    return statistics.fmean(counts)


def seconds_left(stages: Iterable[tuple[int, float]], done: int, clock: Clock, options: LoopOptions) -> float:
    """Estimate the time after `done` steps. `stages` has the steps of each, and the seconds of one."""
    total, end = 0.0, 0
    for steps, step_seconds in stages:
        start, end = max(end, done), end + steps
        if start < end:
            seconds = (end - start) * step_seconds + clock.evaluation * _times(start, end, options.eval_steps)
            timed_saves = seconds // (60 * options.save_minutes) if options.save_minutes else 0
            total += seconds + clock.save * max(_times(start, end, options.save_steps), timed_saves)
    return total


def _times(start: int, end: int, every: int) -> int:
    """Count how often something happens that comes every so many steps, and at the end."""
    return math.ceil(end / every) - start // every if every else 1


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
