"""Trains one model with plain and with fused operators. As a program, it writes each result to a file."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Any

import numpy as np
import paddle

from ernie_pt.jobs.doctor.trial import Trial
from ernie_pt.kernels.device import on_cuda, set_threads
from ernie_pt.kernels.operators import ACTIVE, using
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.model.config import ErnieConfig
from ernie_pt.model.nn.pretraining import ErnieModelForPretraining
from ernie_pt.objectives.language import LanguageObjective
from ernie_pt.runs.state import RunState
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Stage
from ernie_pt.train.update import Updater
from propeller_data.batch import Batch
from propeller_data.protocol import Share
from propeller_data.streams.numbered_rows import RowNumbers, RowStream, shuffled

_LONGEST_ROW, _MASK_ID, _MASK_EVERY = 128, 1, 7
_WARMUP_STEPS = 10
_LOSS_SCALE = 1024.0  # low enough that fp16 skips no step, which would put it behind the reference


def trials(steps: int, preset: str | None = None) -> Iterator[Trial]:
    """Train the same weights on the same batches in each way. The first is the reference."""
    set_threads()
    if on_cuda():
        gigabytes = paddle.device.cuda.get_device_properties().total_memory >> 30
        preset, words, rows = preset or "base", 30_528, min(max(2 * gigabytes // 8 * 8, 8), 128)
    else:
        preset, words, rows = preset or "mini", 8000, 8
    # Operators draw their dropout differently, so with it the losses could not be compared.
    config = ErnieConfig.preset(preset, vocab_size=words).with_dropout(0.0)
    ways = [(False, "fp32"), (True, "fp32")]
    if (half := choose_precision("auto").name) != "fp32":
        ways += [(False, half), (True, half)] if on_cuda() else [(True, half)]  # the CPU's bf16 is fused
    for fused, name in ways:
        precision = Precision(name)
        stage = _stage(config, rows, steps)
        operators = choose_operators(fused, precision, [stage.objective])
        with using(operators):
            measured = _train(stage, rows, precision)
            peak = _matmul_flops(precision)
        yield Trial(
            model=preset,
            rows=rows,
            operators="fused" if fused else "plain",
            fused=operators.fused(),
            precision=name,
            matmul_flops_per_s=peak,
            **measured,
        )


def _stage(config: ErnieConfig, rows: int, steps: int) -> Stage:
    objective = LanguageObjective(ErnieModelForPretraining(config, seed=0), mask_id=_MASK_ID, pairs=True)
    peak_rate = 0.1 / config.hidden_size
    return Stage(
        name="benchmark",
        steps=steps,
        objective=objective,
        stream=RowStream(
            plan=shuffled(rows * steps, rows),
            collate=lambda numbers: _made_up_batch(numbers, config.vocab_size),
            seed=0,
            fingerprint="",
        ),
        parameters=objective.used_parameters(),
        optimizer=OptimizerSettings(weight_decay=0.01, betas=(0.9, 0.999), clip_norm=1.0),
        schedule=lambda step, tokens: peak_rate * min((step + 1) / _WARMUP_STEPS, 1),
    )


def _made_up_batch(numbers: RowNumbers, words: int) -> Batch:
    """Draw rows of mixed lengths, whose words follow Zipf's law so that the loss has far to fall."""
    random = np.random.default_rng(numbers)
    lengths = random.integers(_LONGEST_ROW // 2, _LONGEST_ROW + 1, len(numbers))
    ids = _MASK_ID + 1 + random.zipf(1.3, lengths.sum()) % (words - _MASK_ID - 1)
    targets, masked = np.arange(1, len(ids), _MASK_EVERY), ids.copy()
    masked[targets] = _MASK_ID
    return Batch(masked, np.zeros_like(ids), lengths, targets, ids[targets], np.ones_like(lengths))


def _train(stage: Stage, rows: int, precision: Precision) -> dict[str, Any]:
    """Give each step's loss, and the speed of the second half of the steps."""
    state = RunState(identity={}, batch_options={}, global_batch=rows, loss_scale=_LOSS_SCALE)
    updater = Updater(stage, Ranks(), precision, seed=0, is_only_stage=True)
    losses, counts, times = [], [], [time.perf_counter()]
    with closing(stage.stream.open(Share(rows, rows))) as steps:
        for taken in updater.take_steps(steps, state):  # each waits for the device
            times.append(time.perf_counter())
            counts.append(taken.counts)
            losses.append(state.take_means().get("loss"))
    half = stage.steps // 2
    seconds = times[-1] - times[half]
    speeds = {
        f"{name}_per_s": sum(each[name] for each in counts[half:]) / seconds for name in ("tokens", "flops")
    }
    return {"losses": losses, **speeds}


@paddle.no_grad()
def _matmul_flops(precision: Precision) -> float:
    """Measure the best FLOP/s of one large matmul in this format."""
    size = 8192 if on_cuda() else 1024
    x, weight, seconds = paddle.randn([size, size]), paddle.create_parameter([size, size], "float32"), []
    with precision.autocast():
        x = ACTIVE.linear(x, weight, None)  # now in the matmul's own type, so that no cast is timed
        weight = weight.astype(x.dtype) if on_cuda() else weight
        for _ in range(5):
            began = time.perf_counter()
            ACTIVE.linear(x, weight, None)[0, :1].numpy()
            seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as answers:
        for trial in trials(int(sys.argv[2]), *sys.argv[3:]):
            print(json.dumps(asdict(trial)), file=answers, flush=True)
