"""Verify every shard, and print statistics and a few examples as the trainer will see them.

For a task file, print how each data file is read, with its labels and lengths.
With --step, print the batch of one step of a run instead.
"""

import json
import os
import sys
from dataclasses import dataclass

from ernie_pt.cli.inspect_text import format_report
from ernie_pt.jobs.inspect.job import InspectOptions, inspect


@dataclass(kw_only=True)
class Options(InspectOptions):
    json: bool = False
    """Print one JSON document instead."""


def run(options: Options) -> None:
    report = inspect(options)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    print(json.dumps(report) if options.json else format_report(report, colour))
