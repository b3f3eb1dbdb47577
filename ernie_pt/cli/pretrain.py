"""Train a model from scratch, or continue a published one. The same command resumes a run."""

from dataclasses import fields

from ernie_pt.cli import distill
from ernie_pt.jobs.distill.options import DistillOptions
from ernie_pt.jobs.distill.options import MaybeDistillOptions as Options
from ernie_pt.jobs.language.options import PretrainOptions


def run(options: Options) -> None:
    if options.teacher is not None:
        distill.run(DistillOptions(**vars(options)))
        return
    from ernie_pt.jobs.pretrain.job import pretrain

    pretrain(
        PretrainOptions(**{field.name: getattr(options, field.name) for field in fields(PretrainOptions)})
    )
