"""Tune a model on one task or several, each with a named head. The same command resumes a run."""

from ernie_pt.jobs.finetune_options import FinetuneOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.finetune import finetune

    finetune(options)
