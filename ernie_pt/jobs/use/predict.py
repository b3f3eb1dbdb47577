"""One task of a fine-tuned model, run on a file: its predictions, or its scores against the labels."""

import logging
import math
from dataclasses import replace
from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.jobs.common.options import SHORTEST_ROW, EvaluateOptions, PredictOptions
from ernie_pt.jobs.common.predictions import predict_dataset
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.kernels.operators import using
from ernie_pt.kernels.selection import choose_operators
from ernie_pt.model.formats.task_heads import TaskHead, choose_head
from ernie_pt.model.nn.inference import task_network
from ernie_pt.model.tensors import POOLER
from ernie_pt.tasks.dataset import Dataset, read_dataset
from ernie_pt.tasks.metrics import metric_key
from ernie_pt.tasks.output import glue_table, json_lines
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Prediction
from ernie_pt.tasks.types.table import type_of
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.atomic import write_text

logger = logging.getLogger(__name__)

_TOKENS_WORTH_FUSING = 20_000


def predict(options: PredictOptions) -> list[Prediction]:
    """Predict each example, in the file's order. The predictions are also written to `out`, if it is set."""
    return predict_task(options)[1]


def predict_task(options: PredictOptions) -> tuple[Task, list[Prediction]]:
    """Do what `predict` does, and also return the task that was chosen."""
    model = TrainedModel.open(options.model)
    task, head = _choose_task(model, options.task, options.max_seqlen)
    if options.text and len(options.text) != len(task.text):
        raise InputError(f"--text names {len(options.text)} columns, but {task.name} reads {len(task.text)}.")
    task = replace(task, text=tuple(options.text) or task.text, id=options.id or task.id)
    dataset = read_dataset(
        options.file,
        task,
        model.tokenizer,
        labelled=False,
        encoding=options.encoding,
        needs_id=bool(options.id),
    )
    if options.out:
        options.out.parent.mkdir(parents=True, exist_ok=True)
    predictions = _run(model, head, dataset, options.fused_ops)
    if options.out:
        write_text(options.out, as_text(task, predictions, options))
        logger.info("Wrote %s", options.out)
    return task, predictions


def as_text(task: Task, predictions: list[Prediction], options: PredictOptions) -> str:
    """Format the predictions as `format` says, or else as the name of `out` suggests."""
    by_name = "tsv" if options.out and options.out.suffix.lower() == ".tsv" else "jsonl"
    if (options.format or by_name) == "tsv":
        return glue_table(predictions, type_of(task).answer_key)
    return json_lines(predictions)


def evaluate_task(model: TrainedModel, file: str, options: EvaluateOptions) -> dict[str, Any]:
    """Score a labelled file, under the names that a run uses. A score that is undefined is left out."""
    task, head = _choose_task(model, options.task, options.max_seqlen)
    dataset = read_dataset(file, task, model.tokenizer, labelled=True, encoding=options.encoding)
    predictions, result = _run(model, head, dataset, options.fused_ops), {}
    for name, value in dataset.score(predictions).items():
        if math.isfinite(value):
            result[metric_key(task.name, name)] = value
        else:
            logger.warning("%s is undefined here: the labels or the predictions are all the same.", name)
    details = type_of(task).details(task, dataset.examples, predictions)
    return result | {"examples": len(dataset.examples)} | details


def _choose_task(model: TrainedModel, name: str | None, max_seqlen: int | None) -> tuple[Task, TaskHead]:
    config, heads = model.stored.config, model.heads
    name = choose_head(heads, name, model.name)
    task = Task.from_head(name, heads[name])
    if config.has_pooler and not heads[name].reads_tokens and not model.stored.has("pooler"):
        raise InputError(f"{model.name} lacks the tensor {POOLER.weight}, which the task {name} reads.")
    length = model.row_length(max_seqlen or task.max_seqlen)
    if length < SHORTEST_ROW:
        raise InputError(f"--max_seqlen is {length}, but must be at least {SHORTEST_ROW}.")
    return replace(task, max_seqlen=length), heads[name]


def _run(model: TrainedModel, head: TaskHead, dataset: Dataset, fused_ops: bool) -> list[Prediction]:
    network = task_network(model.stored, {dataset.task.name: head})
    tokens = sum(len(each.token_ids) for each in dataset.features)
    with using(choose_operators(fused_ops and tokens > _TOKENS_WORTH_FUSING)):
        return predict_dataset(network, dataset, Ranks())
