"""Fine-tune each model on each task alone, and tabulate the dev scores. The same command resumes."""

import json
from dataclasses import asdict, dataclass

from ernie_pt.jobs.compare.options import CompareOptions
from ernie_pt.jobs.compare.table import format_comparison


@dataclass(kw_only=True)
class Options(CompareOptions):
    json: bool = False
    """Print one JSON document instead."""


def run(options: Options) -> None:
    from ernie_pt.jobs.compare.job import compare

    comparison = compare(options)
    print(json.dumps(asdict(comparison)) if options.json else format_comparison(comparison))
