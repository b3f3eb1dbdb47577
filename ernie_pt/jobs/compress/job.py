"""Compression: one stage in which a small student learns its teacher's task, and then an int8 export."""

import time

from ernie_pt.host.threads import with_threads
from ernie_pt.jobs.compress.budget import plan_length
from ernie_pt.jobs.compress.options import CompressOptions
from ernie_pt.jobs.compress.planner import Planner
from ernie_pt.jobs.compress.summary import CompressResult, check_export, summarise
from ernie_pt.train.loop import train


@with_threads
def compress(options: CompressOptions) -> CompressResult:
    """Train a fast model for the teacher's task into `options.save_dir`, or resume the run that is there."""
    began = time.monotonic()
    check_export(options)
    planner = Planner(options)
    result = train(plan_length(planner, began))
    return (
        summarise(result, planner)
        if result.finished and planner.share.rank == 0
        else CompressResult(**vars(result))
    )
