"""Write a model and its tokenizer for another tool, or as ONNX for serving."""

from ernie_pt.jobs.export.job import ExportOptions as Options
from ernie_pt.jobs.export.job import export


def run(options: Options) -> None:
    export(options)
