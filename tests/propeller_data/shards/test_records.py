import gzip
import json
import random
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from propeller_data.errors import InputError
from propeller_data.shards.records import (
    MAX_TOKEN_ID,
    Document,
    decode_records,
    encode_document,
    read_documents,
)
from propeller_data.shards.writer import ShardWriter, pack_blocks
from tests.support import GOLDEN
from tests.support.corpora import FullExample, Text, framed, full_example, sentences_of

TOKENS = st.tuples(st.integers(0, MAX_TOKEN_ID), st.integers(-(2**31), 2**31 - 1))
SENTENCES = st.lists(st.lists(TOKENS, max_size=60), max_size=5)


def document(txt, segs, label=None):
    flat = (np.array([value for sentence in lists for value in sentence], int) for lists in (txt, segs))
    return Document(*flat, np.array([len(sentence) for sentence in txt], int), label)


def as_lists(decoded):
    return sentences_of(decoded, "token_ids"), sentences_of(decoded, "segs")


def lists_in(example):
    lists = example.feature_lists.feature_list
    return tuple(
        [list(feature.int64_list.value) for feature in lists[key].feature] for key in ("txt", "segs")
    )


def test_upstreams_golden_shard():
    expected = json.loads((GOLDEN / "records.json").read_text(encoding="utf-8"))
    found = [as_lists(each) for each in read_documents(GOLDEN / "shard.gz")]
    assert found == [(record["txt"], record["segs"]) for record in expected]


def test_a_record_has_upstreams_bytes_and_reads_in_either_key_order():
    txt = "0a12 0a03747874 120b 0a09 1a07 0a05 393a3b8201"
    segs = "0a12 0a0473656773 120a 0a08 1a06 0a04 00040d0d"
    lists = [[57, 58, 59, 130]], [[0, 4, 13, 13]]
    assert encode_document(document(*lists)) == bytes.fromhex("2a000000 1228" + txt + segs)
    (swapped,) = decode_records([bytes.fromhex("1228" + segs + txt)], GOLDEN, 0)
    assert as_lists(swapped) == lists


@given(SENTENCES)
def test_protobuf_reads_what_we_write_and_we_read_what_it_writes(sentences):
    lists = tuple([[token[part] for token in sentence] for sentence in sentences] for part in (0, 1))
    assert lists_in(FullExample.FromString(encode_document(document(*lists))[4:])) == lists
    record = full_example(*lists).SerializeToString()
    assert [as_lists(each) for each in decode_records([record, record], GOLDEN, 0)] == [lists, lists]


@pytest.mark.parametrize("label", [0, 1])
def test_a_pair_label_is_stored_in_the_context(label):
    record = encode_document(document([[5], [6]], [[0], [0]], label))[4:]
    assert list(FullExample.FromString(record).context.feature["pair_label"].int64_list.value) == [label]
    assert [each.pair_label for each in decode_records([record], GOLDEN, 0)] == [label]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (document([[5]], [[0]], 1), "two sentences"),
        (document([[5], [6]], [[0], [0]], 2), "0 or 1"),
        (document([[5, 6]], [[0]]), "same tokens"),
        (document([[-1]], [[0]]), "token ids"),
    ],
)
def test_the_writer_refuses_what_the_reader_would(bad, cause):
    with pytest.raises(InputError, match=cause):
        pack_blocks([bad])


def test_a_shard_of_blocks_is_an_ordinary_gzip_file(tmp_path):
    documents = Text.random(200).documents
    blocks = pack_blocks(documents)
    with ShardWriter(tmp_path / "shard.gz") as writer:
        for block in blocks:
            writer.add(block)
    assert len(blocks) > 2 and all(12_000 < block.counts.tokens < 20_000 for block in blocks)
    data, found = gzip.decompress((tmp_path / "shard.gz").read_bytes()), []
    while data:
        (size,) = struct.unpack_from("<i", data)
        found.append(lists_in(FullExample.FromString(data[4 : 4 + size])))
        data = data[4 + size :]
    assert found == [as_lists(each) for each in documents]
    assert (writer.entry.documents, writer.entry.size) == (200, (tmp_path / "shard.gz").stat().st_size)


def test_an_interrupted_writer_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), ShardWriter(tmp_path / "shard.gz") as writer:
        writer.add(pack_blocks(Text.random(2).documents)[0])
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def after_a_good_record(data):
    return gzip.compress(framed(full_example([[5]], [[0]]).SerializeToString()) + data, mtime=0)


def after_a_good_example(txt, segs):
    return after_a_good_record(framed(full_example(txt, segs).SerializeToString()))


BAD_SHARDS = {
    "is empty": b"",
    "not gzip": b"plain text\n",
    "is cut short": (GOLDEN / "shard.gz").read_bytes()[:-20],
    "is damaged": after_a_good_record(b"")[:-8] + bytes(8),
    "record 2.*2,147,483,647 bytes": after_a_good_record(struct.pack("<i", 2**31 - 1)),
    "record 2.*-5 bytes": after_a_good_record(struct.pack("<i", -5)),
    "record 2.*cut short": after_a_good_record(struct.pack("<i", 9) + b"abc"),
    "record 2.*not a SequenceExample": after_a_good_record(framed(b"\xff\xff\xff")),
    "record 2.*lacks txt": after_a_good_record(framed(b"")),
    "record 2.*different lengths": after_a_good_example([[5, 6]], [[0]]),
    "record 2.*numbers of sentences": after_a_good_example([[5], [6]], [[0]]),
    "record 2.*token id": after_a_good_example([[-1]], [[0]]),
    "record 2.*32 bits": after_a_good_example([[2**32 + 5]], [[0]]),
}


@pytest.mark.parametrize("cause", BAD_SHARDS)
def test_a_bad_shard_is_named_with_its_fault(tmp_path, cause):
    (tmp_path / "bad.gz").write_bytes(BAD_SHARDS[cause])
    with pytest.raises(InputError, match=rf"bad\.gz.*{cause}"):
        list(read_documents(tmp_path / "bad.gz"))


def test_a_mutated_record_reads_as_protobuf_reads_it_or_is_refused():
    rng = random.Random(0)
    good = full_example([[5, 300, 70_000], [], [9]], [[0, -1, 200], [], [0]]).SerializeToString()
    accepted = 0
    for _ in range(2000):
        data = bytearray(good)
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 2])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
        try:
            (decoded,) = decode_records([bytes(data)], GOLDEN, 0)
        except InputError:
            continue
        accepted += data != good
        assert as_lists(decoded) == lists_in(FullExample.FromString(bytes(data)))
    assert 20 < accepted < 1000
