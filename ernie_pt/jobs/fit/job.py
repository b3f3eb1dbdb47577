"""Trains a user's own layer on their own data set, by epochs, on the one loop."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import paddle
from paddle import Tensor, nn

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.fit.data import DataSet, LabelledRows
from ernie_pt.jobs.fit.options import FitOptions
from ernie_pt.objectives.any_layer import LabelObjective
from ernie_pt.runs.identity import of_options
from ernie_pt.runs.metrics import read_metrics
from ernie_pt.runs.options import FREE_ON_RESUME
from ernie_pt.train.evaluation import mean_terms
from ernie_pt.train.logs.epochs import EpochLog, EpochScreen
from ernie_pt.train.loop import Result, train
from ernie_pt.train.optim.optimizer import OptimizerSettings
from ernie_pt.train.optim.schedule import make_schedule
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.resume import find_start
from ernie_pt.train.stage import Evaluation, Run, Stage
from propeller_data.atomic import atomic_path
from propeller_data.protocol import Share
from propeller_data.streams.numbered_rows import RowStream, own_batches, shuffled

WEIGHTS_FILE = "model.pdparams"


@dataclass(frozen=True)
class FitResult(Result):
    epochs: list[dict[str, float]]
    """Of each so far: `epoch` (from 1), `loss`, `accuracy` and, if tested, `eval_loss`, `eval_accuracy`."""


@dataclass(frozen=True, kw_only=True)
class FitRun(Run):
    epoch_log: Callable[[], EpochLog]
    """Reads the epochs that the run's folder holds."""


@with_threads
def fit(
    network: nn.Layer, train_set: DataSet, test_set: DataSet | None = None, *, options: FitOptions
) -> FitResult:
    """Train `network` in place, or resume the run in `options.save_dir`, and leave it in eval mode.

    `network` maps a batch of inputs to logits, [..., classes]. A label below 0 is ignored.
    """
    run = plan_run(options, network, train_set, test_set)
    result = train(run)
    network.eval()
    ranks = Ranks(run.share.rank, run.share.ranks)
    return FitResult(**vars(result), epochs=ranks.on_leader(lambda: run.epoch_log().epochs))


def plan_run(options: FitOptions, network: nn.Layer, train_set: DataSet, test_set: DataSet | None) -> FitRun:
    """Check the network and the data sets, and lay out the run."""
    parameters, objective = _trained_parameters(network), LabelObjective(network)
    share, _ = find_start(options)
    rows = LabelledRows(train_set, "training set")
    plan = shuffled(len(train_set), share.global_batch)
    stream = RowStream(plan=plan, collate=rows.collate, seed=options.seed, fingerprint=rows.fingerprint())
    options = copy.copy(options)
    options.eval_steps = options.save_steps = epoch_steps = stream.steps_per_pass(share.global_batch)
    steps = options.epochs * epoch_steps

    def epoch_log() -> EpochLog:
        return EpochLog(epoch_steps, objective.terms(0), read_metrics(options.save_dir))

    stage = Stage(
        name="fit",
        steps=steps,
        objective=objective,
        stream=stream,
        parameters=parameters,
        optimizer=OptimizerSettings.from_options(options),
        schedule=make_schedule(options, steps, default_rate=1e-3, default_warmup=0),
        evaluation=None if test_set is None else _test_pass(objective, test_set, share),
    )
    identity = of_options(options, FREE_ON_RESUME | {"epochs"})
    return FitRun(
        job="fit",
        options=options,
        stages=[stage],
        share=share,
        network=network,
        identity=identity | {"training_set": stream.fingerprint, "tensors": len(network.state_dict())},
        publish=lambda folder: _publish(network, folder),
        screen=lambda step, last_step: EpochScreen(epoch_log(), step, last_step),
        epoch_log=epoch_log,
    )


def _trained_parameters(network: nn.Layer) -> dict[str, Tensor]:
    if not isinstance(network, nn.Layer):
        raise InputError(f"The network is {network!r:.80}, but must be an instance of paddle.nn.Layer.")
    parameters = {path: each for path, each in network.named_parameters() if not each.stop_gradient}
    if not parameters:
        raise InputError("The network has no parameters to train.")
    for path, parameter in parameters.items():
        if parameter.dtype != paddle.float32:
            raise InputError(f"{path} is {parameter.dtype}, but trained weights must be float32.")
    return parameters


def _test_pass(objective: LabelObjective, test_set: DataSet, share: Share) -> Evaluation:
    collate = LabelledRows(test_set, "test set").collate

    def measure(ranks: Ranks) -> dict[str, float]:
        return mean_terms(objective, own_batches(np.arange(len(test_set)), share, collate), ranks)

    return Evaluation(metrics=[f"eval_{name}" for name in objective.terms(0)], measure=measure)


def _publish(network: nn.Layer, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with atomic_path(folder / WEIGHTS_FILE) as scratch:
        paddle.save(network.state_dict(), str(scratch))
