"""What a user should know before a task trains: its classes' sizes, and the score to beat."""

import logging
import math

from ernie_pt.jobs.finetune.data import TaskData
from ernie_pt.tasks.types.table import type_of

logger = logging.getLogger(__name__)

_CLASSES_SHOWN = 12
_LOPSIDED_SHARE = 0.9


def log_baseline(data: TaskData) -> None:
    """Log the count of each class, and what a model that ignores the text would score."""
    task, train = data.entry.task, data.train.examples
    kind, metric = type_of(task), data.train.metric_names[0]
    counts = kind.count_labels(task, train)
    if counts:
        shown = [f"{name!r:.40} {count:,}" for name, count in counts.most_common()]
        if len(shown) > _CLASSES_SHOWN:
            shown[_CLASSES_SHOWN - 3 : -3] = [f"{len(shown) - _CLASSES_SHOWN} more"]
        logger.info("%s trains on: %s.", task.name, ", ".join(shown))
    for name, dataset in (data.dev or {"its training set": data.train}).items():
        scores = kind.majority_scores(task, train, dataset.examples)
        if scores and math.isfinite(score := scores[metric]):
            logger.info(
                "The majority score on %s, which ignores the text: %s %.2f.", name, metric, 100 * score
            )
            if score >= _LOPSIDED_SHARE and kind.takes_class_weights and metric.startswith("acc"):
                logger.warning(
                    "%s is mostly one class, so its accuracy says little. Consider `metrics: [f1mac]`%s.",
                    *(task.name, "" if data.entry.class_weights else " and `class_weights: balanced`"),
                )
    if not data.dev:
        logger.info(
            "%s has no dev file, so it is not scored. `dev_ratio: 0.1` in its task sets aside a tenth of the "
            "training rows for that.",
            task.name,
        )
