"""The predictions of a network's task head for a data set, on one rank or several."""

from functools import partial

import paddle

from ernie_pt.jobs.common.outputs import by_length, in_order, run_batches
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.tasks.batch import TaskBatch
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.types.base import Logits, Prediction
from ernie_pt.train.parallel.ranks import Ranks


def predict_dataset(
    model: MultiTaskModel, dataset: Dataset, ranks: Ranks, shows_progress: bool = True
) -> list[Prediction]:
    """Predict each example, in order. The ranks share the work, and each gets all the predictions."""
    return dataset.decode(head_outputs(model, dataset, ranks, shows_progress))


@paddle.no_grad()
def head_outputs(
    model: MultiTaskModel, dataset: Dataset, ranks: Ranks, shows_progress: bool = True
) -> list[Logits]:
    """Compute the logits, or the vectors, of each feature."""
    groups = list(by_length(dataset))[ranks.rank :: ranks.count]
    own = run_batches(partial(batch_outputs, model), dataset, groups, shows_progress)
    return in_order(dataset, {number: each for part in ranks.gather(own) for number, each in part.items()})


def batch_outputs(model: MultiTaskModel, batch: TaskBatch) -> Logits:
    """Compute the head's outputs at the reads of one batch."""
    rows = Sequences(batch.lengths)
    return model(batch.task, model.embed(batch.token_ids, batch.type_ids, rows), rows, batch.reads).numpy()
