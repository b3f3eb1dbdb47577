"""The promises that every `Stream` keeps, as checks that work on any of them."""

import dataclasses
import itertools
import json
from contextlib import closing

import numpy as np

from propeller_data.protocol import Share


def take(stream, share, steps, state=None):
    with closing(stream.open(share, state)) as opened:
        return list(itertools.islice(opened, steps))


def plain(value):
    """Batches as nested lists and dicts, which compare with ==."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def merged_state(steps):
    """The union of the ranks' states, after a trip through JSON."""
    merged = {}
    for step in steps:
        for key, value in json.loads(json.dumps(step.state)).items():
            assert merged.setdefault(key, value) == value, f"ranks disagree on {key}"
    return merged


def check_resume(make_stream, share, steps, stops):
    """A new stream that is opened from the state after each of `stops` steps goes on as the first did."""
    unbroken = take(make_stream(), share, steps)
    assert plain(unbroken[0].batches) != plain(unbroken[-1].batches)
    for stop in stops:
        resumed = take(make_stream(), share, steps - stop, merged_state([unbroken[stop - 1]]))
        assert plain(resumed) == plain(unbroken[stop:])


def check_ranks(make_stream, rows_of, global_batch, steps, rank_counts):
    """A run that resumes on each of `rank_counts` in turn, for `steps` each, sees one rank's examples.

    `rows_of(batches)` lists the examples of some micro-batches in a form that compares with ==.
    """
    alone = take(make_stream(), Share(global_batch, global_batch), steps * len(rank_counts))
    expected = [row for step in alone for row in rows_of(step.batches)]
    state, done = None, 0
    for ranks in rank_counts:
        runs = [
            take(make_stream(), Share(global_batch, 5, rank, ranks), steps, state) for rank in range(ranks)
        ]
        for together in zip(*runs, strict=True):
            for rank, step in enumerate(together):
                own = [expected[i] for i in range(done, done + global_batch) if i % ranks == rank]
                assert rows_of(step.batches) == own
            state, done = merged_state(together), done + global_batch
