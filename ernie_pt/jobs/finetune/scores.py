"""A fine-tuning run's scores: on the dev files as it goes, and with predictions once it has finished."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from ernie_pt.jobs.common.predictions import PREDICTIONS_FOLDER, predict_dataset
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.finetune.data import TaskData
from ernie_pt.jobs.finetune.masked_words import MaskedWords
from ernie_pt.model.nn.inference import task_network
from ernie_pt.objectives.supervised.objective import TaskObjective
from ernie_pt.tasks.metrics import metric_key
from ernie_pt.tasks.output import json_lines
from ernie_pt.train.parallel.ranks import Ranks
from ernie_pt.train.stage import Evaluation
from propeller_data.atomic import write_text
from propeller_data.json_file import write_json

logger = logging.getLogger(__name__)

OVERALL = "eval_score"
SCORES_FILE = "scores.json"


def dev_evaluation(
    objective: TaskObjective, data: Sequence[TaskData], side_tasks: Sequence[MaskedWords]
) -> Evaluation | None:
    """Plan the scoring of the dev files. `eval_score` is the mean of the labelled ones' first metrics."""
    datasets = {name: dataset for each in data for name, dataset in each.dev.items()}
    keys = [metric_key(name, metric) for name, each in datasets.items() for metric in each.metric_names]
    main_keys = [metric_key(name, each.metric_names[0]) for name, each in datasets.items()]
    keys += [metric_key(name, metric) for each in side_tasks for name in each.dev for metric in each.METRICS]

    def measure(ranks: Ranks) -> dict[str, float]:
        found = {
            name: dataset.score(predict_dataset(objective.model, dataset, ranks))
            for name, dataset in datasets.items()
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


def write_predictions(folder: Path, data: Sequence[TaskData]) -> None:
    """Predict every dev and test file with the model in `folder`, and score those that have labels."""
    datasets = {
        f"{name}_{split}": dataset
        for each in data
        for split, files in (("dev", each.dev), ("test", each.test))
        for name, dataset in files.items()
    }
    if not datasets:
        return
    model = TrainedModel.open(folder)
    network = task_network(model.stored, model.heads)
    out, scores = folder / PREDICTIONS_FOLDER, {}
    out.mkdir(exist_ok=True)
    for name, dataset in datasets.items():
        predictions = predict_dataset(network, dataset, Ranks())
        write_text(out / f"{name}.jsonl", json_lines(predictions))
        if dataset.labelled:
            scores[name] = {
                key: value for key, value in dataset.score(predictions).items() if math.isfinite(value)
            }
            logger.info(
                "%s on %s: %s", folder, name, ", ".join(f"{k} {v:.2f}" for k, v in scores[name].items())
            )
    write_json(out / SCORES_FILE, scores)
