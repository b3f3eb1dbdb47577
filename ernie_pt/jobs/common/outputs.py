"""Runs a task's head over a data set in batches, whatever computes it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from tqdm import tqdm

from ernie_pt.errors import InputError
from ernie_pt.tasks.batch import TaskBatch, make_batch, spans_of
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.types.base import Logits

PREDICTIONS_FOLDER = "predictions"
_BATCH_TOKENS = 4096


class NotFiniteError(InputError):
    """The model's outputs are infinite or NaN."""


def by_length(dataset: Dataset) -> Iterator[list[int]]:
    """Group the features' numbers into batches of similar length, so that attention pads little."""
    group: list[int] = []
    tokens = 0
    if len(dataset.features) == 1:  # a server's usual call, in which even sorting shows
        yield [0]
        return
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


def run_batches(
    run: Callable[[TaskBatch], Logits], dataset: Dataset, groups: Iterable[list[int]], shows_progress: bool
) -> dict[int, Logits]:
    """Compute the outputs of the features in `groups`, by their numbers."""
    if shows_progress:
        groups = tqdm(list(groups), unit=" batches", disable=None, leave=False, delay=2)
    outputs: dict[int, Logits] = {}
    for numbers in groups:
        batch = make_batch(dataset.task.name, [dataset.features[number] for number in numbers])
        values = run(batch)
        outputs |= zip(numbers, (values[span] for span in spans_of(batch.read_counts)), strict=True)
    return outputs


def in_order(dataset: Dataset, outputs: dict[int, Logits]) -> list[Logits]:
    """List the outputs of every feature, and refuse any that are not finite."""
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise NotFiniteError(f"The outputs for {dataset.task.name} are not finite. Train with a lower --lr.")
    return [outputs[number] for number in range(len(dataset.features))]
