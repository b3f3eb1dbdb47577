"""Copy a model with words added to its vocabulary, or with a longer position table."""

from ernie_pt.jobs.extend import ExtendOptions as Options
from ernie_pt.jobs.extend import extend


def run(options: Options) -> None:
    extend(options)
