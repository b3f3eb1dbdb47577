"""The tasks of a comparison, and the scores on their dev files."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from ernie_pt.errors import InputError
from ernie_pt.jobs.compare.result import TaskSummary
from ernie_pt.jobs.finetune.data import TaskData
from ernie_pt.jobs.finetune.options import FinetuneOptions
from ernie_pt.tasks.given.tasks import file_or_tasks
from ernie_pt.tasks.task import TaskEntry
from ernie_pt.tasks.task_file import read_task_file
from ernie_pt.tasks.types.table import type_of

logger = logging.getLogger(__name__)


def read_entries(options: FinetuneOptions, rates: Sequence[float]) -> list[TaskEntry]:
    """Read the tasks to compare on, without test files. The flags fill in what a task does not set."""
    entries = []
    for entry in read_task_file(file_or_tasks(options.tasks), options.data_dir, options.train_datasets):
        if entry.task.is_masked_words:
            logger.warning("%s is left out, as masked words are only a side task.", entry.task.name)
        elif not entry.dev and not entry.dev_ratio:
            raise InputError(
                f"{options.tasks}: {entry.task.name} has no dev file to be scored on. Give it `dev` or "
                "`dev_ratio`, or name the other tasks with --train_datasets."
            )
        else:
            own_rates, epochs = entry.rates or tuple(rates), entry.epochs or options.epochs
            entries.append(replace(entry, test={}, rates=own_rates, epochs=epochs))
    if not entries:
        raise InputError(f"{options.tasks} has no labelled task to compare on.")
    return entries


def summarise_task(data: TaskData) -> TaskSummary:
    """Name the task's main metric, and score a model that ignores the text."""
    entry, metric = data.entry, data.train.metric_names[0]
    kind = type_of(entry.task)
    found = [kind.majority_scores(entry.task, data.train.examples, dev.examples) for dev in data.dev.values()]
    scores = [100 * each[metric] for each in found if each]
    return TaskSummary(metric, over_dev_files(scores) if scores else None, list(entry.rates), entry.epochs)


def over_dev_files(scores: Sequence[float]) -> float:
    """Average the scores of a task's dev files. An undefined one counts as 0, as in `eval_score`."""
    return sum(filter(math.isfinite, scores)) / len(scores)
