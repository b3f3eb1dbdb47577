"""Passing over damaged shards, and tracing examples to their records."""

import os
import re
from contextlib import closing

import pytest

from propeller_data.errors import InputError
from propeller_data.options import ExampleOptions
from propeller_data.protocol import DAMAGED, Share
from propeller_data.shards.records import read_documents
from propeller_data.shards.shard_set import open_corpus
from propeller_data.streams import prefetch
from propeller_data.streams.held_out import held_out_batches
from propeller_data.streams.pretraining import PretrainStream
from tests.propeller_data.streams.test_prefetch import loaders
from tests.support.corpora import Text, rows_in, rows_of, write_built, write_upstream
from tests.support.stream_checks import check_ranks, check_resume, merged_state, plain, take

OPTIONS = ExampleOptions(max_seqlen=512)
SHARE = Share(100, 100)


@pytest.fixture
def shard(prose, tmp_path):
    """The second of three, with a third of the documents in four blocks."""
    return write_built(tmp_path, prose.documents, shards=3) / "train-00001.gz"


def skipping(text, source, **more):
    return PretrainStream([open_corpus(str(source), skip_damaged=True)], OPTIONS, text.space, seed=0, **more)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[40] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("fault", ["flipped", "cut", "missing"])
def test_a_pass_has_all_the_text_that_can_be_read_and_the_shard_is_named(prose, shard, fault, warnings):
    blocks = open_corpus(str(shard)).shards[0].entry.blocks["records"].tolist()
    in_shard = range(1, len(prose.documents), 3)
    gone = {"flipped": in_shard[: blocks[0]], "cut": in_shard[-blocks[-1] :], "missing": in_shard}[fault]
    {"flipped": flip_a_bit, "cut": lambda path: os.truncate(path, path.stat().st_size - 9)}.get(
        fault, os.remove
    )(shard)

    corpus = open_corpus(str(shard.parent), skip_damaged=True)
    rows = rows_of(held_out_batches(corpus, OPTIONS, prose.space, batch_rows=100, max_examples=None))
    kept = [token for token in prose.ids.tolist() if prose.document_of[token] not in gone]
    assert sorted(token for row in rows for token in row.first + row.second) == kept
    assert corpus.fingerprint == prose.corpus.fingerprint and str(shard) in warnings()
    state = take(skipping(prose, shard.parent), SHARE, 6)[-1].state
    assert [key for key in state if key.startswith(DAMAGED)] == [f"{DAMAGED}{shard}"]


def test_resumes_ranks_and_workers_keep_their_promises_over_damage(prose, shard):
    shard.unlink()
    check_resume(lambda: skipping(prose, shard.parent), SHARE, steps=7, stops=[1, 4])
    check_ranks(lambda: skipping(prose, shard.parent), rows_of, 101, steps=2, rank_counts=[2, 3, 1])
    alone, helped = (take(skipping(prose, shard.parent, num_workers=n), SHARE, 7) for n in (0, 1))
    assert plain(alone) == plain(helped)


def test_a_mended_shard_returns_only_after_the_windows_in_hand(prose, shard):
    content = shard.read_bytes()
    shard.unlink()
    share = Share(20, 20)
    first, second = take(skipping(prose, shard.parent), share, 2)
    shard.write_bytes(content)
    resumed = take(skipping(prose, shard.parent), share, 40, merged_state([first]))
    assert plain(resumed[0]) == plain(second)
    assert {prose.document_of[row.first[0]] % 3 for row in rows_in(resumed)} == {0, 1, 2}


def test_a_corpus_that_has_gone_ends_the_run_all_the_same(prose, shard):
    stream = skipping(prose, shard.parent)
    for path in shard.parent.glob("*.gz"):
        path.unlink()
    with pytest.raises(InputError, match=r"Next to nothing can be read of .*train-00000\.gz"):
        take(stream, SHARE, 1)


def test_a_damaged_shard_without_a_manifest_is_left_out_and_that_is_other_data(tmp_path, warnings):
    paths = [write_upstream(tmp_path / f"{n}.gz", Text.random(3, seed=n).documents) for n in range(3)]
    whole = open_corpus(str(tmp_path))
    os.truncate(paths[0], 100)
    paths[2].write_text("not a shard")
    corpus = open_corpus(str(tmp_path), skip_damaged=True)
    assert (corpus.documents, corpus.damaged) == (3, (paths[0], paths[2]))
    assert corpus.fingerprint != whole.fingerprint and "2 of 3 shards are damaged" in warnings()
    os.truncate(paths[1], 0)
    with pytest.raises(InputError, match="Every shard of"):
        open_corpus(str(tmp_path), skip_damaged=True)


@pytest.mark.parametrize("pair_task", ["sop", "nsp"])
def test_each_example_is_traced_to_the_record_that_holds_its_text(prose, shard, pair_task):
    records = {str(path): list(read_documents(path)) for path in shard.parent.glob("*.gz")}
    flip_a_bit(shard)
    corpora = [open_corpus(str(shard.parent), skip_damaged=True), open_corpus(f"{shard.parent}/*2.gz")]
    options = ExampleOptions(max_seqlen=512, pair_task=pair_task)
    stream = PretrainStream(corpora, options, prose.space, seed=0)
    steps = take(stream, Share(300, 300), 3)
    for before, step in ((None, steps[0]), (steps[1].state, steps[2])):
        for origin, row in zip(stream.origins(300, before), rows_in([step]), strict=True):
            path, number = re.fullmatch(r"(.*), record (\d+)", origin).groups()
            assert row.first[0] in records[path][int(number) - 1].token_ids


def test_a_loader_that_hangs_ends_the_run(prose, monkeypatch):
    with closing(prose.stream(num_workers=1).open(SHARE)) as steps:
        next(steps)
        (worker,) = loaders()
        worker.suspend()
        monkeypatch.setattr(prefetch, "PATIENCE_SECONDS", 1)
        with pytest.raises(ChildProcessError, match="has given no data for 1 s"):
            list(steps)
    assert not worker.is_running()
