"""A lexicon gives its bare entries, however it is saved."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ernie_pt import BuildOptions, InputError
from ernie_pt.cli.build import run
from ernie_pt.prepare.readers.lexicons import read_lexicon
from tests.support.samples import build, units_in

CASES = Path(__file__).parent / "cases"
PLACES = ["New York", "哈尔滨"]


def test_a_table_and_a_jieba_dictionary():
    assert read_lexicon(CASES / "entities.csv", None) == ["New York", "Supreme Court"]
    words = ["灯塔看守", "青石桥", "老磨坊", "fog_horn", "North Pier码头", "竹林"]
    assert read_lexicon(CASES / "jieba.txt", None) == words


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "New York,LOC\n哈尔滨,LOC\n"),
        ("a.csv", "1,New York,LOC\n2,哈尔滨,LOC\n"),
        ("a.csv", "类型;实体\nLOC;New York\nLOC;哈尔滨\n"),
        ("a.csv", 'Phrase\n"New York"\n哈尔滨\n'),
        ("a.csv", "New York,LOC\n哈尔滨\n"),
        ("a.csv", "Our places,\n\nentity,type\nNew York,LOC\n哈尔滨,LOC\n"),
        ("a.tsv", "New York\tname\n哈尔滨\tname\n"),
        ("a.txt", "New York\t12\n哈尔滨\n"),
        ("a.json", json.dumps(PLACES)),
        ("a.jsonl", "".join(json.dumps({"label": "GPE", "pattern": each}) + "\n" for each in PLACES)),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_other_layouts(tmp_path, name, content, encoding):
    (tmp_path / name).write_text(content, encoding=encoding)
    assert read_lexicon(tmp_path / name, "gb18030") == PLACES


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.json"])
def test_an_empty_lexicon_is_refused(tmp_path, corpus, vocab, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="has no entries"):
        build(corpus, vocab, tmp_path, lexicon=[tmp_path / name])


def test_parquet(tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "entity": PLACES}), tmp_path / "a.parquet")
    assert read_lexicon(tmp_path / "a.parquet", None) == PLACES


@pytest.mark.parametrize(
    "entries",
    [
        ["Windows 10", "Apollo 11", "vitamin c", "维生素 c"],
        ["Paris, Texas", "Washington, D.C."],
        ["1,000 Guineas"] * 2,
    ],
)
def test_an_entry_keeps_its_own_numbers_and_commas(tmp_path, entries):
    (tmp_path / "a.txt").write_text("\n".join(entries), encoding="utf-8")
    assert read_lexicon(tmp_path / "a.txt", None) == entries


def test_build_counts_the_entries_that_it_read_and_matched(tmp_path, corpus, vocab, capsys, caplog):
    run(
        BuildOptions(
            inputs=[corpus], vocab=vocab, out=tmp_path, lexicon=[CASES / "entities.csv"], num_workers=1
        )
    )
    assert "2 lexicon entries read, 1 matched" in capsys.readouterr().out and "no entry" not in caplog.text
    assert any("newyork" in sentence for sentence in units_in(tmp_path))
    build(corpus, vocab, tmp_path, lexicon=[CASES / "jieba.txt"], mine_phrases=5)
    assert "no entry of --lexicon occurs" in caplog.text


@pytest.mark.parametrize(
    ("line", "limit"), [(b"a b\n", "5,000,000 lines"), (b"word " * 20, "134,217,728 bytes")]
)
def test_a_lexicon_that_unpacks_to_3_gb_is_refused_in_little_memory(tmp_path, line, limit):
    (tmp_path / "a.gz").write_bytes(gzip.compress(line * (3_000_000 // len(line))) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=limit):
            read_lexicon(tmp_path / "a.gz", None)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
