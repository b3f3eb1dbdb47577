"""A fine-tuning run's scores: on the dev files as it goes, and with predictions once it has finished."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ernie_pt.jobs.common.outputs import PREDICTIONS_FOLDER
from ernie_pt.jobs.common.predictions import predict_dataset
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.finetune.data import TaskData
from ernie_pt.jobs.finetune.masked_words import MaskedWords
from ernie_pt.model.formats.task_heads import write_heads
from ernie_pt.model.nn.inference import task_network
from ernie_pt.model.nn.multitask import MultiTaskModel
from ernie_pt.objectives.supervised.objective import TaskObjective
from ernie_pt.runs.folder import BEST_FOLDER
from ernie_pt.tasks.dataset import Dataset
from ernie_pt.tasks.metrics import metric_key
from ernie_pt.tasks.output import class_table, json_lines
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.types.base import Prediction
from ernie_pt.tasks.types.table import type_of
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Evaluation
from propeller_data.atomic import write_text
from propeller_data.json_file import write_json

logger = logging.getLogger(__name__)

OVERALL = "eval_score"
SCORES_FILE, CLASSES_FILE = "scores.json", "classes.json"
_CLASSES_LOGGED = 30


def dev_evaluation(
    objective: TaskObjective, data: Sequence[TaskData], side_tasks: Sequence[MaskedWords]
) -> Evaluation | None:
    """Plan the scoring of the dev files. `eval_score` is the mean of the labelled ones' first metrics."""
    datasets = {name: dataset for each in data for name, dataset in each.dev.items()}
    keys = [metric_key(name, metric) for name, each in datasets.items() for metric in each.metric_names]
    main_keys = [metric_key(name, each.metric_names[0]) for name, each in datasets.items()]
    keys += [metric_key(name, metric) for each in side_tasks for name in each.dev for metric in each.METRICS]

    def measure(ranks: Ranks) -> dict[str, float]:
        found: dict[str, dict[str, float]] = {}
        for each in data:
            predictions = {
                name: predict_dataset(objective.model, dev, ranks) for name, dev in each.dev.items()
            }
            task = calibrated(each, predictions)
            objective.model.set_settings(task.name, task.settings())
            found |= {
                name: replace(dev, task=task).score(predictions[name]) for name, dev in each.dev.items()
            }
        if objective.language:
            for side_task in side_tasks:
                found |= side_task.scores(objective.language, ranks)
        scores = {metric_key(name, metric): value for name in found for metric, value in found[name].items()}
        if main_keys:  # an undefined correlation counts as 0
            defined = [scores[key] for key in main_keys if math.isfinite(scores[key])]
            scores[OVERALL] = sum(defined) / len(main_keys)
        return scores

    return Evaluation(metrics=[*keys, *([OVERALL] if main_keys else [])], measure=measure) if keys else None


def calibrated(data: TaskData, predictions: Mapping[str, Sequence[Prediction]]) -> Task:
    """Tune how the task decides, as by its thresholds, on the predictions for all its dev sets."""
    task = data.entry.task
    examples = [example for dataset in data.dev.values() for example in dataset.examples]
    joined = [prediction for name in data.dev for prediction in predictions[name]]
    return type_of(task).calibrate(task, examples, joined) if examples else task


def write_predictions(folder: Path, data: Sequence[TaskData]) -> None:
    """Predict every dev and test file with the model in `folder`, and score those that have labels."""
    if not any(each.dev or each.test for each in data):
        return
    model = TrainedModel.open(folder)
    network = task_network(model.stored, model.tasks)
    out, scores, classes = folder / PREDICTIONS_FOLDER, {}, {}
    out.mkdir(exist_ok=True)
    for name, dataset, predictions in chain.from_iterable(_predicted(folder, network, each) for each in data):
        write_text(out / f"{name}.jsonl", json_lines(predictions))
        if dataset.labelled:
            scores[name] = {
                key: value for key, value in dataset.score(predictions).items() if math.isfinite(value)
            }
            logger.info(
                "%s on %s: %s", folder, name, ", ".join(f"{k} {v:.2f}" for k, v in scores[name].items())
            )
            details = type_of(dataset.task).details(dataset.task, dataset.examples, predictions)
            if "classes" in details:
                classes[name] = details["classes"]
                if len(classes[name]) <= _CLASSES_LOGGED and not (folder / BEST_FOLDER).is_dir():
                    logger.info("%s", class_table(classes[name]))
        dataset.warn_if_constant(predictions, str(folder))
    write_json(out / SCORES_FILE, scores)
    if classes:
        write_json(out / CLASSES_FILE, classes)


def _predicted(
    folder: Path, network: MultiTaskModel, data: TaskData
) -> Iterator[tuple[str, Dataset, list[Prediction]]]:
    """Yield each data set's name and predictions, after storing the thresholds that the dev sets give."""
    dev = {name: predict_dataset(network, dataset, Ranks()) for name, dataset in data.dev.items()}
    task = calibrated(data, dev)
    if task != data.entry.task:  # a model that a resumed run saved without an evaluation has none
        network.set_settings(task.name, task.settings())
        write_heads(folder, network.stored_heads())
        dev = {}
    for split, files, known in (("dev", data.dev, dev), ("test", data.test, {})):
        for name, given in files.items():
            dataset = replace(given, task=task)
            yield f"{name}_{split}", dataset, known.get(name) or predict_dataset(network, dataset, Ranks())
