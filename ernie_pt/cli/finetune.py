"""Tune a model on one task or several, each with a named head. The same command resumes a run."""

from ernie_pt.jobs.finetune.options import FinetuneOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.finetune.job import finetune

    finetune(options)
