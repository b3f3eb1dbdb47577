"""Predict labels, scores, entities or answers for a file, with one task of a fine-tuned model."""

import sys

from ernie_pt.jobs.common.options import PredictOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.use.predict import stream_predictions

    for _ in stream_predictions(options, sys.stdout.buffer):  # UTF-8 in any locale
        pass
