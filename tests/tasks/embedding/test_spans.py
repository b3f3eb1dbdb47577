"""Pairs of spans from shards."""

from itertools import islice

import numpy as np
import pytest

from ernie_pt.errors import InputError
from ernie_pt.tasks.embedding.spans import SpanStream
from ernie_pt.tasks.features import FeatureMaker
from ernie_pt.tasks.task import Task
from propeller_data.examples import windows
from propeller_data.protocol import Share
from propeller_data.shards.records import Document
from propeller_data.shards.shard_set import open_corpus
from propeller_data.shards.writer import ShardWriter, pack_blocks
from tests.support.finetuning import TOKENIZER


def stream_of(path, lengths):
    """Document n has the ids from 1000 n up, in words of two tokens."""
    made = [
        Document(1000 * number + np.arange(length), np.arange(length) // 2, np.array([length]))
        for number, length in enumerate(lengths, 1)
    ]
    with ShardWriter(path) as writer:
        for block in pack_blocks(made):
            writer.add(block)
    task = Task(name="t", task_type="embedding", max_seqlen=32)
    return SpanStream(open_corpus(path), FeatureMaker(task, TOKENIZER, training=True), seed=0)


def pairs(stream, steps, share, state=None):
    """List each step's pairs of spans, less their special tokens, with the key of the first."""
    return [
        [
            (*(row[1:-1].tolist() for row in np.split(batch.token_ids, batch.lengths[:1])), batch.targets[0])
            for batch in step.batches
        ]
        for step in islice(stream.open(share, state), steps)
    ]


def test_both_spans_are_whole_words_of_one_document_and_new_in_each_pass(tmp_path):
    stream = stream_of(tmp_path / "a.gz", [8, 6, 60, 62, 300])
    assert stream.pairs_per_pass == 1 + 0 + 1 + 2 + 5
    first, second = pairs(stream, 2, Share(9, 1))
    for step in (first, second):
        assert sorted(one[0] // 1000 for one, _, _ in step) == [1, 3, 4, 4, 5, 5, 5, 5, 5]
        assert len({key for *_, key in step}) == len({(one[0] // 1000, key) for one, _, key in step}) == 4
        for one, other, _ in step:
            assert abs(one[0] - other[0]) < 60
            for span in (one, other):
                assert span == list(range(span[0], span[-1] + 1)) and len(span) >= 4
                assert span[0] % 2 == len(span) % 2 == 0
    assert sorted(each[:2] for each in first) != sorted(each[:2] for each in second)


def test_pairs_are_the_same_for_any_ranks_and_after_a_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_TOKENS", 200)
    monkeypatch.setattr(windows, "MAX_LANES", 2)
    stream = stream_of(tmp_path / "a.gz", range(20, 80, 2))
    whole = pairs(stream, 12, Share(7, 1))
    for rank in (0, 1):
        assert pairs(stream, 12, Share(7, 1, rank, 2)) == [step[rank::2] for step in whole]
    for done, step in enumerate(islice(stream.open(Share(7, 1)), 10), 1):
        assert pairs(stream, 2, Share(7, 1), step.state) == whole[done : done + 2]
        records = [int(place.split()[-1]) for place in stream.origins(7, step.state)]
        assert records == [one[0] // 1000 for one, _, _ in whole[done]]


@pytest.mark.parametrize(("lengths", "message"), [([300], "has one document"), ([4, 6], "under 8 tokens")])
def test_a_corpus_that_gives_no_contrast_is_refused(tmp_path, lengths, message):
    with pytest.raises(InputError, match=message):
        stream_of(tmp_path / "a.gz", lengths)
