"""Uses one task of a fine-tuned model on a file: to predict, or to be scored against its labels."""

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
from ernie_pt.model.formats.task_heads import TOKEN_TYPES, TaskHead, choose_head
from ernie_pt.model.nn.inference import task_network
from ernie_pt.tasks.dataset import Dataset, read_dataset
from ernie_pt.tasks.output import glue_table, json_lines
from ernie_pt.tasks.predictions import Prediction
from ernie_pt.tasks.scores import confusion_matrix, metric_key, score
from ernie_pt.tasks.task import Task
from ernie_pt.train.parallel.ranks import Ranks
from propeller_data.atomic import write_text

logger = logging.getLogger(__name__)

_TOKENS_WORTH_FUSING = 20_000
_LARGEST_MATRIX = 1000


def predict(options: PredictOptions) -> list[Prediction]:
    """One prediction for each example, in the file's order. They are also written to `out`, if it is set."""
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
        write_text(options.out, as_text(predictions, options))
        logger.info("Wrote %s", options.out)
    return predictions


def as_text(predictions: list[Prediction], options: PredictOptions) -> str:
    by_name = "tsv" if options.out and options.out.suffix.lower() == ".tsv" else "jsonl"
    return glue_table(predictions) if (options.format or by_name) == "tsv" else json_lines(predictions)


def evaluate_task(model: TrainedModel, file: str, options: EvaluateOptions) -> dict[str, Any]:
    """The scores, under the names that they have in a run. One that the data leaves undefined is absent."""
    task, head = _choose_task(model, options.task, options.max_seqlen)
    dataset = read_dataset(file, task, model.tokenizer, labelled=True, encoding=options.encoding)
    predictions, result = _run(model, head, dataset, options.fused_ops), {}
    for name, value in score(dataset, predictions).items():
        if math.isfinite(value):
            result[metric_key(task.name, name)] = value
        else:
            logger.warning("%s is undefined here: the labels or the predictions are all the same.", name)
    counts: dict[str, Any] = {"examples": len(dataset.examples)}
    if task.task_type == "classification" and len(task.labels) <= _LARGEST_MATRIX:
        counts["confusion"] = {"labels": list(task.labels), "counts": confusion_matrix(dataset, predictions)}
    return result | counts


def _choose_task(model: TrainedModel, name: str | None, max_seqlen: int | None) -> tuple[Task, TaskHead]:
    config, heads = model.stored.config, model.heads
    name = choose_head(heads, name, model.name)
    task = Task.from_head(name, heads[name])
    if config.has_pooler and task.task_type not in TOKEN_TYPES and not model.has("pooler"):
        raise InputError(f"{model.name} lacks the tensor pooler.weight, which the task {name} reads.")
    length = model.row_length(max_seqlen or task.max_seqlen)
    if length < SHORTEST_ROW:
        raise InputError(f"--max_seqlen is {length}, but must be at least {SHORTEST_ROW}.")
    return replace(task, max_seqlen=length), heads[name]


def _run(model: TrainedModel, head: TaskHead, dataset: Dataset, fused_ops: bool) -> list[Prediction]:
    network = task_network(model.stored, {dataset.task.name: head})
    tokens = sum(len(each.token_ids) for each in dataset.features)
    with using(choose_operators(fused_ops and tokens > _TOKENS_WORTH_FUSING)):
        return predict_dataset(network, dataset, Ranks())
