"""The task that `predict` or `evaluate` runs: its head, and how it reads the file."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import SHORTEST_ROW
from ernie_pt.jobs.common.outputs import PREDICTIONS_FOLDER
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.formats.task_heads import TaskHead
from ernie_pt.model.tensors import POOLER
from ernie_pt.tasks.published import fit_to_file, in_layout_of
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Prediction
from ernie_pt.tasks.types.table import type_of
from ernie_pt.text.formats.json_records import read_json
from ernie_pt.text.source import Columns, Source


def choose_task(
    model: TrainedModel,
    name: str | None,
    source: Source,
    *,
    labelled: bool,
    max_seqlen: int | None,
    text: Sequence[str],
    **settings: Any,
) -> tuple[Task, TaskHead]:
    """Find the task called `name`, or the only one. `text` and `settings` replace its own, where set."""
    heads = model.heads_for(name, or_embedding=True)
    tasks = [Task.from_head(each, head) for each, head in heads.items()]
    task = tasks[0]
    counts = (len(task.text),) if task.text else type_of(task).text_counts
    if text and len(text) not in counts:
        flag, wanted = "--text_columns" if labelled else "--text", " or ".join(map(str, counts))
        raise InputError(f"{flag} names {len(text)} columns, but {task.name} reads {wanted}.")
    settings["text"] = tuple(text)
    given = {key: value for key, value in settings.items() if value}
    if task.text:
        task = replace(task, **given)
        task = task if text or labelled else in_layout_of(source, task, labelled)
    else:
        task = fit_to_file([replace(each, **given) for each in tasks], source, labelled)
    head = heads[task.name]
    if given.get("may_abstain") and head.use != "span":
        raise InputError(f"--may_abstain is for answers, and {task.name} is a {task.task_type} task.")
    return ready_task(model, task, head, max_seqlen), head


def own_task(model: TrainedModel, name: str | None, max_seqlen: int | None = None) -> tuple[Task, TaskHead]:
    """Find the task called `name`, or the only one, with no file to read. A published one has no columns."""
    name, head = next(iter(model.heads_for(name, or_embedding=True).items()))
    return ready_task(model, Task.from_head(name, head), head, max_seqlen), head


def ready_task(model: TrainedModel, task: Task, head: TaskHead, max_seqlen: int | None) -> Task:
    """Check that the model can run the task, and settle its length and what an older head lacks."""
    config = model.stored.config
    reads_pooler = config.has_pooler and (config.pooler_norm or not head.reads_tokens)
    if reads_pooler and head.use != "vectors" and not model.stored.has("pooler"):
        raise InputError(f"{model.name} lacks the tensor {POOLER.weight}, which the task {task.name} reads.")
    length = model.row_length(max_seqlen or task.max_seqlen)
    if length < SHORTEST_ROW:
        raise InputError(f"--max_seqlen is {length}, but must be at least {SHORTEST_ROW}.")
    if model.stored.folder:
        task = type_of(task).infer_settings(task, _dev_predictions(model.stored.folder, task.name))
    return replace(task, max_seqlen=length)


def _dev_predictions(folder: Path, task: str) -> Iterator[Prediction]:
    """Read what the run that made the model predicted for a task's dev file, if that is still there."""
    own = folder / PREDICTIONS_FOLDER / f"{task}_dev.jsonl"
    variants = sorted(own.parent.glob(f"{glob.escape(task)}_*_dev.jsonl"))
    for path in [own] if own.is_file() else variants:
        with suppress(InputError):
            yield from (record.values for record in read_json(Source(path), Columns([])))
