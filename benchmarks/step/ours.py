"""Our side of peers.py. It reads its own batches, and passes each on in padded form for the peers."""

import json
import logging
import tempfile
import time
from collections.abc import Callable
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np

from benchmarks.step.talk import CannotRun, Message, resident_peak, serve
from ernie_pt import PretrainOptions
from ernie_pt.jobs.pretrain.job import plan_run
from ernie_pt.kernels.device import on_cuda, set_threads
from ernie_pt.kernels.operators import ACTIVE, using
from ernie_pt.kernels.precision import Precision, choose_precision
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.runs.state import RunState
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Run
from ernie_pt.train.update import Updater
from propeller_data.batch import Batch
from propeller_data.examples.windows import MAX_LANES

import paddle  # isort: skip  # after ernie_pt, which reads the thread setting that Paddle overwrites


def plan(settings: Message) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "config.json")
        config.write_text(json.dumps(settings["shape"]))
        options = PretrainOptions(
            data_dir=[settings["shards"]],
            save_dir=Path(scratch, "unused"),
            model=str(config),
            max_seqlen=settings["length"],
            bsz=settings["rows"],
            num_workers=0,
            dropout=settings["dropout"],
            recipe="plain",  # its steps cost the same, and it starts sooner
        )
        return plan_run(options)


def stepper(run: Run, ranks: Ranks, precision: Precision) -> Callable[[], tuple[Batch, float]]:
    """Make a function that takes a step as the loop does, and returns its batch and the seconds taken."""
    stage = run.stages[0]
    updater = Updater(stage, ranks, precision, seed=0, is_only_stage=True)
    state = RunState(identity={}, batch_options={}, global_batch=run.share.global_batch)
    steps = stage.stream.open(run.share)
    for _ in range(0, MAX_LANES, run.share.global_batch):  # these open the lanes, which a run does only once
        next(steps)
    outcomes = updater.take_steps(steps, state)

    def step() -> tuple[Batch, float]:
        began = now()
        batches = next(outcomes).step.batches
        return batches[0], now() - began

    return step


def now() -> float:
    if on_cuda():
        paddle.device.synchronize()
    return time.perf_counter()


@paddle.no_grad()
def matmul_rate(precision: Precision) -> float:
    """Measure the best FLOP/s of one large matmul."""
    size = 8192 if on_cuda() else 2048
    weight = paddle.create_parameter([size, size], "float32")
    x, seconds = paddle.randn([size, size]), []
    with precision.autocast():
        if on_cuda() and precision.name == "bf16":
            x, weight = x.astype("bfloat16"), weight.astype("bfloat16")
        for _ in range(3):
            began = now()
            ACTIVE.linear(x, weight, None)
            seconds.append(now() - began)
    precision.weights_changed()
    return 2 * size**3 / min(seconds)


def padded(batch: Batch) -> dict[str, list]:
    is_real = Sequences(batch.lengths).is_real
    labels = np.full(len(batch.token_ids), -100)
    labels[batch.target_positions] = batch.target_ids
    columns = {"input_ids": batch.token_ids, "token_type_ids": batch.type_ids, "labels": labels}
    arrays = {name: np.full(is_real.shape, -100 if name == "labels" else 0) for name in columns}
    for name, values in columns.items():
        arrays[name][is_real] = values
    arrays["attention_mask"] = is_real.astype(int)
    arrays["next_sentence_label"] = np.where(batch.pair_labels < 0, -100, batch.pair_labels)
    return {name: array.tolist() for name, array in arrays.items()}


def prepare(settings: Message) -> Callable[[Message], Message]:
    logging.disable(logging.INFO)
    warnings = BufferingHandler(100)
    logging.getLogger("ernie_pt").addHandler(warnings)
    set_threads(settings["threads"])
    precision = choose_precision(settings["precision"], settings["fused_ops"])
    operators = choose_operators(settings["fused_ops"], precision)
    for message in (record.getMessage() for record in warnings.buffer):
        if message.startswith("bf16"):  # a fallback, or the emulation
            raise CannotRun(message.rpartition("instead. ")[2])
    run = plan(settings)
    train = stepper(run, Ranks(), precision)

    def step(_: Message) -> Message:
        with using(operators):
            batch, seconds = train()
            peak = matmul_rate(precision)
        return {
            "seconds": seconds,
            "memory": paddle.device.cuda.max_memory_reserved() if on_cuda() else resident_peak(),
            "on_gpu": on_cuda(),
            "batch": padded(batch),
            "flops": run.stages[0].objective.flops(batch),
            "matmul_rate": peak,
        }

    return step


if __name__ == "__main__":
    serve(prepare)
