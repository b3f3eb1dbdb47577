"""Train a small student from a teacher. The same command resumes a run."""

from ernie_pt.jobs.distill.options import DistillOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.distill.job import distill

    result = distill(options)
    if result.student:
        print(result.table())
