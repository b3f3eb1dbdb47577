import numpy as np
import pytest

from ernie_pt.errors import InputError
from propeller_data.protocol import Share
from propeller_data.streams.numbered_rows import RowStream, cut, shuffled
from tests.support.stream_checks import check_resume, merged_state, take


def stream_of(plan, seed=0):
    return RowStream(plan=plan, collate=np.ndarray.tolist, seed=seed, fingerprint="rows")


def rows_of(*steps):
    return [row for step in steps for batch in step.batches for row in batch]


def test_each_epoch_has_every_row_once_in_a_new_order():
    stream = stream_of(shuffled(21, 8))
    steps = take(stream, Share(8, 3), 6)
    first, second = rows_of(*steps[:3]), rows_of(*steps[3:])
    assert sorted(first) == sorted(second) == list(range(21)) and first != second
    assert [[len(batch) for batch in step.batches] for step in steps[:3]] == [[3, 3, 2], [3, 3, 2], [3, 2]]
    assert stream.steps_per_pass(8) == 3
    assert rows_of(*take(stream_of(shuffled(21, 8), seed=1), Share(8, 3), 3)) != first


def test_resume_inside_and_between_epochs():
    check_resume(lambda: stream_of(shuffled(21, 8)), Share(8, 3), 8, range(1, 8))


def test_ranks_split_each_step_and_a_share_may_be_empty():
    stream = stream_of(shuffled(9, 4))
    alone = take(stream, Share(4, 4), 6)
    runs = [take(stream, Share(4, 4, rank, 3), 6) for rank in range(3)]
    for whole, *parts in zip(alone, *runs, strict=True):
        assert sorted(rows_of(*parts)) == sorted(rows_of(whole))
        assert merged_state(parts) == whole.state
    assert [len(run[2].batches) for run in runs] == [1, 0, 0]


def test_a_micro_batch_stays_inside_one_batch_of_the_plan():
    def two_tasks(random):
        return cut(np.arange(5), 3) + cut(np.arange(100, 102), 3)

    stream = stream_of(two_tasks)
    steps = take(stream, Share(6, 6), 4)
    assert [step.batches for step in steps] == [[[0, 1, 2]], [[3, 4]], [[100, 101]], [[0, 1, 2]]]
    assert stream.steps_per_pass(6) == 3


def test_an_empty_plan_is_refused_and_does_not_hang():
    with pytest.raises(InputError, match="no rows"):
        take(stream_of(shuffled(0, 4)), Share(4, 4), 1)
