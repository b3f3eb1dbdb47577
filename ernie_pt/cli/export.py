"""Write a model and its tokenizer for upstream ERNIE, PaddleNLP, transformers or Paddle Inference."""

from ernie_pt.jobs.export.job import ExportOptions as Options
from ernie_pt.jobs.export.job import export


def run(options: Options) -> None:
    export(options)
