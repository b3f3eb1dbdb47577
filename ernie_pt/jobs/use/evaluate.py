"""Scores a language model on shards or on raw text, or a task on a labelled file."""

from typing import Any

from ernie_pt.errors import InputError
from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.common.options import EvaluateOptions
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.jobs.use.predict import evaluate_task


@with_threads
def evaluate(options: EvaluateOptions) -> dict[str, Any]:
    """Score a model. Return the scores, named as in a run's metrics.jsonl, and how much was scored."""
    if not options.file:
        from ernie_pt.jobs.use.word_scores import evaluate_words  # an ONNX export's task needs no Paddle

        return evaluate_words(TrainedModel.open(options.model, options.weights), options)
    model = TrainedModel.open_to_run(options.model, options.weights)
    if not model.tasks and not model.unread:
        raise InputError(
            f"{model.name} has no task head to score a labelled file with. "
            "For shards use --data_dir, and for plain text --text."
        )
    return evaluate_task(model, options)
