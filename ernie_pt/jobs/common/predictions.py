"""The predictions of a task's head for a data set."""

from collections.abc import Iterator

import numpy as np
import paddle
from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.kernels.sequences import Sequences
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.tasks.batch import make_batch
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.types.base import Logits, Prediction
from ernie_pt.train.parallel.ranks import Ranks

PREDICTIONS_FOLDER = "predictions"
_BATCH_TOKENS = 4096


class NotFiniteError(InputError):
    """The model's outputs are infinite or NaN."""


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
    own: dict[int, Logits] = {}
    groups = list(_groups(dataset))[ranks.rank :: ranks.count]
    for numbers in tqdm(
        groups, unit=" batches", disable=None if shows_progress else True, leave=False, delay=2
    ):
        batch = make_batch(dataset.task.name, [dataset.features[number] for number in numbers])
        rows = Sequences(batch.lengths)
        logits = model(batch.task, model.embed(batch.token_ids, batch.type_ids, rows), rows, batch.reads)
        own |= zip(numbers, np.split(logits.numpy(), np.cumsum(batch.read_counts)[:-1]), strict=True)
    gathered = {number: values for part in ranks.gather(own) for number, values in part.items()}
    if not all(np.isfinite(values).all() for values in gathered.values()):
        raise NotFiniteError(f"The outputs for {dataset.task.name} are not finite. Train with a lower --lr.")
    return [gathered[number] for number in range(len(dataset.features))]


def _groups(dataset: Dataset) -> Iterator[list[int]]:
    """Group the features' numbers into batches of similar length, so that attention pads little."""
    group: list[int] = []
    tokens = 0
    sizes = dataset.features.token_counts().tolist()
    for number in np.argsort(dataset.features.longest_rows(), kind="stable").tolist():
        size = sizes[number]
        if group and tokens + size > _BATCH_TOKENS:
            yield group
            group, tokens = [], 0
        group.append(number)
        tokens += size
    if group:
        yield group
