"""Turn a fine-tuned model into a fast one for the same task. The same command resumes a run."""

from ernie_pt.jobs.compress.options import CompressOptions as Options


def run(options: Options) -> None:
    from ernie_pt.jobs.compress.job import compress

    result = compress(options)
    if result.models:
        print(result.table())
