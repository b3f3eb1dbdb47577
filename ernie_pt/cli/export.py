"""Write a model and its tokenizer for upstream ERNIE, PaddleNLP, transformers or Paddle Inference."""

from ernie_pt.jobs.export import ExportOptions as Options
from ernie_pt.jobs.export import export


def run(options: Options) -> None:
    export(options)
