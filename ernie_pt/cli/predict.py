"""Predict labels, scores, entities or answers for a file, with one task of a fine-tuned model."""

import sys

from ernie_pt.jobs.common.options import PredictOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.use.predict import as_text, predict_task

    task, predictions = predict_task(options)
    if not options.out:
        sys.stdout.buffer.write(as_text(task, predictions, options).encode())  # UTF-8 in any locale
