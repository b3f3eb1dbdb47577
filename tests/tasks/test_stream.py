import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from ernie_pt.tasks.dataset import make_dataset
from ernie_pt.tasks.example import Example
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.task import Task
from ernie_pt.tasks.training.mixing import Mix, MixOptions
from ernie_pt.tasks.training.stream import TaskStream
from propeller_data.protocol import Share
from tests.support.finetuning import TOKENIZER


def numbered(name, word_counts):
    """Each row's target is its number."""
    examples = [Example(n, "", ["w1 " * count], float(n)) for n, count in enumerate(word_counts)]
    return make_dataset(
        name, examples, FeatureMaker(Task(name=name, task_type="regression"), TOKENIZER, True)
    )


def stream(*datasets, batch_size=8, word_dropout=0.0, **mix):
    return TaskStream(
        datasets,
        MixOptions(**mix),
        TOKENIZER.token_space,
        batch_size=batch_size,
        word_dropout=word_dropout,
        seed=3,
    )


def rows(step):
    return sorted((batch.task, int(row)) for batch in step.batches for row in batch.targets)


@pytest.mark.parametrize("ratio, steps", [(0, 12), (0.5, 6), (10, 12)])
def test_ratio_keeps_every_main_batch_and_draws_the_others_once(ratio, steps):
    mix = Mix([4, 6, 2], MixOptions(ratio=ratio), seed=0)
    assert mix.epoch_steps == steps
    for number in range(5):
        epoch = mix.epoch(number)
        assert len(set(epoch)) == len(epoch) == steps
        assert sum(task == 0 for task, _ in epoch) == 4
        assert all(batch // (4, 6, 2)[task] == number for task, batch in epoch)


def test_mix_opt_puts_the_main_task_last():
    orders = [[task for task, _ in Mix([4, 6, 2], MixOptions(mix_opt=1), seed).epoch(0)] for seed in range(4)]
    assert all(order[-4:] == [0] * 4 and 0 not in order[:-4] for order in orders)
    assert len(set(map(tuple, orders))) > 1


@pytest.mark.parametrize(
    "temperature, counts",
    [(1, [100, 400, 1]), (2, [162, 323, 16]), (1e6, [167, 167, 167]), (0.1, [1, 499, 1])],
)
def test_temperature_evens_the_shares_and_skips_no_batch(temperature, counts):
    mix = Mix([100, 400, 1], MixOptions(temperature=temperature), seed=0)
    steps = mix.epoch(0) + mix.epoch(1)
    for task, count in enumerate(counts):
        assert [batch for owner, batch in steps if owner == task] == list(range(2 * count))


def test_length_bins_shrink_the_batch_and_use_every_row_once():
    lengths = [5, 14, 35] * 8
    tasks = stream(numbered("a", lengths), bin_on=True, bin_size=10)
    batches = [step.batches[0] for step in islice(tasks.open(Share(8, 8)), tasks.epoch_steps)]
    assert Counter((int(batch.lengths[0]), len(batch.lengths), batch.weight) for batch in batches) == {
        (7, 8, 1.0): 1,
        (16, 4, 0.5): 2,
        (37, 2, 0.25): 4,
    }
    assert sorted(row for batch in batches for row in batch.targets) == list(range(24))


def test_each_epoch_cuts_new_batches():
    tasks = stream(numbered("a", [1] * 20))
    steps = [rows(step) for step in islice(tasks.open(Share(8, 8)), 6)]
    for epoch in (steps[:3], steps[3:]):
        assert sorted(row for step in epoch for _, row in step) == list(range(20))
    assert not set(map(tuple, steps[:3])) & set(map(tuple, steps[3:]))


def test_ranks_and_resumes_see_the_same_steps():
    tasks = stream(numbered("a", range(1, 20)), numbered("b", [2] * 9), word_dropout=0.3, temperature=3)

    def seen(*steps):
        batches = [batch for step in steps for batch in step.batches]
        texts = (np.split(batch.token_ids, np.cumsum(batch.lengths)[:-1]) for batch in batches)
        return sorted(
            (b.task, row, ids.tolist())
            for b, own in zip(batches, texts, strict=True)
            for row, ids in zip(b.targets, own, strict=True)
        )

    whole = list(islice(tasks.open(Share(8, 8)), 14))
    shares = [islice(tasks.open(Share(8, 2, rank, 3)), 14) for rank in range(3)]
    assert [seen(*steps) for steps in zip(*shares, strict=True)] == [seen(step) for step in whole]
    for done in (3, 5, 11):
        resumed = tasks.open(Share(8, 8), json.loads(json.dumps(whole[done - 1].state)))
        assert [seen(step) for step in islice(resumed, 14 - done)] == [seen(step) for step in whole[done:]]


def test_word_dropout_uses_this_vocabularys_unk_and_spares_the_ends():
    (batch,) = next(
        stream(numbered("a", [50] * 40), batch_size=40, word_dropout=0.25).open(Share(40, 40))
    ).batches
    ids = batch.token_ids.reshape(40, 52)
    assert set(ids[:, 0]) == {TOKENIZER.cls_id} and set(ids[:, -1]) == {TOKENIZER.sep_id}
    assert np.mean(ids[:, 1:-1] == TOKENIZER.unk_id) == pytest.approx(0.25, abs=0.03)
