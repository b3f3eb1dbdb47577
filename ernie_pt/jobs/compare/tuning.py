"""One run of a comparison: fine-tuning's stage, without its logs, checkpoints and scores along the way."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from ernie_pt.jobs.common.new_folder import new_folder
from ernie_pt.jobs.common.outputs import NotFiniteError
from ernie_pt.jobs.common.predictions import predict_dataset
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.compare.store import Outcome
from ernie_pt.jobs.compare.tasks import over_dev_files
from ernie_pt.jobs.finetune.data import TaskData
from ernie_pt.jobs.finetune.model import publish
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.jobs.finetune.scores import calibrated
from ernie_pt.jobs.finetune.stage import plan_stage
from ernie_pt.kernels.backend import Backend
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.precision import Precision
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.runs.folder import plan_share
from ernie_pt.runs.state import RunState
from ernie_pt.tasks.types.table import type_of
from ernie_pt.train.guards.non_finite import MOST_SKIPS_IN_A_ROW
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Stage
from ernie_pt.train.update import Updater
from propeller_data.atomic import remove
from propeller_data.protocol import Share

_NOT_FINITE = Outcome(score=None, is_constant=False)


def tune(
    start: TrainedModel, data: TaskData, options: FinetuneOptions, precision: Precision, keep_in: Path | None
) -> Outcome:
    """Train the model with a new head, and score it. With `keep_in`, save a finite model there."""
    share = plan_share(options, None, rank=0, ranks=1)
    stage, network = plan_stage(options, start, {}, [data], share)
    backend = Backend(precision, choose_operators(options.fused_ops, precision, [network]))
    with using(backend.operators):
        if not _train(stage, share, precision, options.seed):
            return _NOT_FINITE
    stage.objective.eval()
    with backend.inference():
        outcome = _score(network, data)
    if keep_in and outcome.score is not None:
        remove(keep_in)
        with new_folder(keep_in) as scratch:
            publish(scratch, network, start)
    return outcome


def _train(stage: Stage, share: Share, precision: Precision, seed: int) -> bool:
    """Make the stage's updates. Return False where the loop would give up, as steps are not finite."""
    updater = Updater(stage, Ranks(), precision, seed, is_only_stage=True)
    state = RunState(identity={}, batch_options={}, global_batch=share.global_batch)
    stage.objective.train()
    skips = 0
    with closing(stage.stream.open(share)) as steps:
        updates = updater.take_steps(steps, state)
        for taken in tqdm(updates, total=stage.steps, unit=" steps", disable=None, leave=False):
            skips = 0 if taken.applied else skips + 1
            if skips == MOST_SKIPS_IN_A_ROW:
                return False
    return True


def _score(network: MultiTaskModel, data: TaskData) -> Outcome:
    try:
        predictions = {name: predict_dataset(network, dataset, Ranks()) for name, dataset in data.dev.items()}
    except NotFiniteError:
        return _NOT_FINITE
    task, scores, constant = calibrated(data, predictions), [], []
    network.set_settings(task.name, task.settings())
    for name, dataset in data.dev.items():
        scores.append(replace(dataset, task=task).score(predictions[name])[dataset.metric_names[0]])
        constant.append(type_of(task).is_constant(task, predictions[name]))
    return Outcome(over_dev_files(scores), all(constant))
