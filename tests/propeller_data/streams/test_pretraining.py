import dataclasses
import hashlib
import json

import numpy as np
import pytest

from propeller_data.errors import InputError
from propeller_data.examples import windows
from propeller_data.options import ExampleOptions
from propeller_data.protocol import Share
from propeller_data.shards.shard import Shard
from propeller_data.shards.shard_set import open_corpus
from propeller_data.streams.held_out import held_out_batches
from propeller_data.streams.pretraining import PretrainStream
from propeller_data.tokens import TokenSpace
from tests.support import STORED
from tests.support.corpora import Text, rows_in, rows_of, write_upstream
from tests.support.stream_checks import check_ranks, check_resume, plain, take


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, prose):
    """One window, with ids above those of `prose`."""
    return Text.random(4, first_id=prose.space.size).build(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def mix(prose, tiny):
    def make(weights=(3, 1)):
        return PretrainStream(
            [prose.corpus, tiny.corpus], ExampleOptions(), tiny.space, seed=0, weights=weights
        )

    return make


@pytest.mark.parametrize("workers", [0, 1])
def test_early_masking_changes_the_rate_of_the_first_steps_and_no_row(prose, workers):
    share = Share(100, 100)
    found = take(prose.stream(num_workers=workers).with_early_masking(0.4, steps=3), share, 5)
    usual = take(prose.stream(), share, 5)
    rates = [len(step.batches[0].target_ids) / len(step.batches[0].token_ids) for step in found]
    assert rates == pytest.approx([0.4, 0.4, 0.4, 0.15, 0.15], abs=0.03)
    assert [row.original for row in rows_in(found)] == [row.original for row in rows_in(usual)]
    assert plain(found[3:]) == plain(usual[3:])


def test_early_masking_ends_at_the_same_step_after_a_resume_and_on_any_ranks(prose):
    def stream():
        return prose.stream().with_early_masking(0.4, steps=3)

    check_resume(stream, Share(20, 8), steps=5, stops=range(1, 5))
    check_ranks(stream, rows_of, 21, steps=2, rank_counts=[2, 3, 1])


def test_resume_across_windows_and_passes(prose, tiny, mix):
    check_resume(lambda: prose.stream(max_seqlen=512), Share(150, 64), steps=8, stops=[1, 5])
    check_resume(lambda: tiny.stream(pair_task="nsp"), Share(3, 2), steps=12, stops=range(1, 12))
    check_resume(mix, Share(16, 4, rank=1, ranks=2), steps=6, stops=[2, 3])


def test_any_rank_count_sees_the_same_examples(prose, tiny, mix):
    check_ranks(lambda: prose.stream(max_seqlen=512), rows_of, 101, steps=2, rank_counts=[2, 3, 8, 1])
    check_ranks(tiny.stream, rows_of, 2, steps=4, rank_counts=[3, 2])  # one rank has nothing to do
    check_ranks(mix, rows_of, 14, steps=3, rank_counts=[4, 3, 2])


def test_the_batch_size_does_not_change_the_examples_but_the_seed_does(prose):
    expected = rows_in(take(prose.stream(), Share(24, 24), 1))
    steps = take(prose.stream(), Share(8, 3), 3)
    assert rows_in(steps) == expected and [len(batch.lengths) for batch in steps[0].batches] == [3, 3, 2]
    assert rows_in(take(prose.stream(seed=-1), Share(24, 24), 1)) != expected


def test_one_epoch_of_examples_covers_the_corpus_in_mixed_order(prose):
    stream = prose.stream(max_seqlen=128, seed=5)
    rows = rows_in(take(stream, Share(stream.examples_per_pass(), 10_000), 1))
    assert len({token for row in rows for token in row.first + row.second}) > 0.98 * len(prose.ids)
    assert len({prose.document_of[row.first[0]] for row in rows[:32]}) > 25


def test_masks_are_drawn_afresh_each_pass(tmp_path):
    text = Text([[[2] * 40]]).build(tmp_path)
    assert (
        len({tuple(row.targets) for row in rows_in(take(text.stream(pair_task="none"), Share(20, 20), 1))})
        == 20
    )


def test_64_ranks_share_a_pass_and_each_decodes_little_more_than_its_own(tmp_path, monkeypatch):
    # Windows and blocks at a sixteenth of their size, to keep the corpus small.
    monkeypatch.setattr(windows, "WINDOW_TOKENS", 4000)
    monkeypatch.setattr("propeller_data.shards.writer.BLOCK_TOKENS", 1000)
    text = Text([[[10, 10], [10, 10]]] * 11_000, labels=[1] * 11_000).build(tmp_path, shards=7)
    decoded, read_block = [], Shard.read_block

    def counting(shard, number):
        decoded[-1] += shard.entry.blocks["tokens"][number]
        return read_block(shard, number)

    monkeypatch.setattr(Shard, "read_block", counting)
    stream, seen = text.stream(pair_task="given"), []
    for rank in range(64):
        decoded.append(0)
        for step in stream.open(Share(64, 1, rank, 64)):
            ((window, _),) = [place for name, place in step.state.items() if name.startswith("lane")]
            if window >= 128:
                break
            seen += step.batches
    assert sorted(text.document_of[row.first[0]] for row in rows_of(seen)) == list(range(11_000))
    next_window = len(text.ids) / 128 + 2000  # which the loop above had to start
    assert max(decoded) - next_window < 2 * len(text.ids) / 64


def test_a_resume_deep_in_the_data_reads_no_earlier_window(prose):
    state = {"version": 1, "examples": 4 * 10**12} | {f"lane 0.{n}": [4 * 10**9 + n, 7] for n in range(4)}
    (step,) = take(prose.stream(), Share(4, 4), 1, state)
    assert step.state["lane 0.3"] == [4 * 10**9 + 3, 8]
    with pytest.raises(InputError, match="version 2"):
        take(prose.stream(), Share(4, 4), 1, state | {"version": 2})


def test_a_very_long_document_is_spread_over_windows_of_the_usual_size(tmp_path):
    text = Text([[[50] * 4] * 1500, [[150_000]]]).build(tmp_path)
    cut = windows.Windows(text.corpus, (0,))
    parts = [cut.read(number).token_ids for number in range(cut.per_pass)]
    assert max(map(len, parts)) < 66_000 and np.array_equal(np.sort(np.concatenate(parts)), text.ids)


@pytest.mark.parametrize(("weights", "share"), [((3, 1), 0.25), ((0.1, 0.9), 0.9)])
def test_weights_are_shares_of_the_examples_on_every_rank(mix, tiny, weights, share):
    for rank in range(2):
        rows = rows_in(take(mix(weights), Share(1000, 1000, rank, 2), 1))
        assert np.mean([row.first[0] >= tiny.ids[0] for row in rows]) == pytest.approx(share, abs=0.01)


def test_without_weights_each_corpus_has_its_share_by_size(mix, prose, tiny):
    sizes = [text.stream().examples_per_pass() for text in (prose, tiny)]
    rows = rows_in(take(mix(None), Share(sum(sizes), 10_000), 1))
    assert sum(row.first[0] >= tiny.ids[0] for row in rows) == pytest.approx(sizes[1], abs=2)
    assert mix().examples_per_pass() == sum(sizes) and mix().fingerprint != prose.stream().fingerprint


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, -1], [1, float("nan")], [1, float("inf")]])
def test_bad_weights_are_refused(mix, weights):
    with pytest.raises(InputError, match="--data_weights"):
        mix(weights)


@pytest.mark.parametrize(
    "bad",
    [{"max_seqlen": 4}, {"mask_rate": 1.5}, {"mask_rate": float("nan")}, {"max_span": 0}, {"masking": "x"}],
)
def test_bad_options_are_refused_by_name(bad):
    with pytest.raises(InputError, match=f"--{next(iter(bad))} is"):
        ExampleOptions(**bad)


def test_an_id_beyond_the_vocabulary_is_refused_with_its_place(tmp_path):
    """google-research/bert#82: a GPU looks such an id up without a check."""
    text = Text([[[10], [10]]] * 5)
    corpus = open_corpus(str(write_upstream(tmp_path / "shard.gz", text.documents)))
    space = dataclasses.replace(text.space, size=100)
    with pytest.raises(InputError, match=r"shard\.gz, record 5.*id 100.*100 entries"):
        PretrainStream([corpus], ExampleOptions(), space, seed=0)
    with pytest.raises(InputError, match="record 5"):
        held_out_batches(corpus, ExampleOptions(), space, batch_rows=1, max_examples=1)


@pytest.mark.parametrize("cap", [None, 200])
def test_held_out_examples_are_the_same_for_any_ranks_and_batch_size(prose, cap):
    def rows(**share):
        return rows_of(
            held_out_batches(prose.corpus, ExampleOptions(), prose.space, max_examples=cap, **share)
        )

    alone = rows(batch_rows=64)
    assert sorted(row for rank in range(3) for row in rows(batch_rows=7, rank=rank, ranks=3)) == sorted(alone)
    if cap:
        tenths = np.bincount([prose.document_of[row.first[0]] // 60 for row in alone], minlength=10)
        assert len(alone) == cap and tenths.min() >= 8


def test_a_stored_folder_and_state_give_the_examples_that_they_always_did():
    stored = json.loads((STORED / "shards-1-stream.json").read_text())
    corpus = open_corpus(str(STORED / "shards-1"))
    space = TokenSpace(len(corpus.token_counts), 0, 1, 2, 3, 4)
    assert corpus.fingerprint == stored["fingerprint"]
    for task, digest in stored["digests"].items():
        stream = PretrainStream([corpus], ExampleOptions(max_seqlen=32, pair_task=task), space, seed=1)
        steps = plain(take(stream, Share(8, 8), 5, stored["state"]))
        for step in steps:
            (batch,) = step["batches"]
            del batch["starts_unit"]  # the stored digests are of the other fields
        assert hashlib.sha256(json.dumps(steps).encode()).hexdigest() == digest
