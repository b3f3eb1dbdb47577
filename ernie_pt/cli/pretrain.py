"""Train a model from scratch, or continue a published one. The same command resumes a run."""

from ernie_pt.jobs.pretrain_options import PretrainOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.pretrain import pretrain

    pretrain(options)
