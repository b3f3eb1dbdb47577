import gzip
import json
import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from propeller_data.errors import InputError
from propeller_data.shards.manifest import Manifest
from propeller_data.shards.shard_set import has_held_out, open_corpus
from tests.support import GOLDEN
from tests.support.corpora import Text, write_built, write_upstream


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ERNIE_PT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def built(tmp_path):
    documents = Text.random(12, sentences=(2, 4), units=(2, 5)).documents
    return write_built(tmp_path / "built [1]", documents[:10], documents[10:], shards=2)


def all_ids(corpus):
    blocks = [shard.read_block(n) for shard in corpus.shards for n in range(len(shard.entry.blocks))]
    return np.concatenate([block.token_ids for block in blocks])


def test_a_built_folder_gives_each_split(built, cache):
    train, valid = open_corpus(str(built)), open_corpus(str(built), "valid")
    assert (train.documents, valid.documents, has_held_out(str(built))) == (10, 2, True)
    assert (train.vocab_folder, train.vocab_fingerprint) == (built, "made-up")
    assert train.token_counts.tolist() == np.bincount(all_ids(train)).tolist()
    assert not cache.exists()


@pytest.mark.parametrize(
    ("pattern", "documents", "held_out"),
    [
        ("*", 10, True),
        ("*.gz", 10, True),
        ("train-*", 10, False),
        ("train-00001.gz", 5, False),
        ("v*", 2, False),
    ],
)
def test_files_in_a_built_folder_use_its_manifest(built, cache, pattern, documents, held_out):
    source = f"{built.rename(built.with_name('plain'))}/{pattern}"
    assert (open_corpus(source).documents, has_held_out(source)) == (documents, held_out)
    assert not cache.exists()


def test_the_fingerprint_follows_the_contents_and_not_the_place(built, tmp_path):
    other = write_built(tmp_path / "other", Text.random(10, seed=1).documents)
    moved = shutil.copytree(built, tmp_path / "moved")
    here, there, different = (open_corpus(str(folder)).fingerprint for folder in (built, moved, other))
    assert here == there != different


def test_a_folder_of_upstream_shards_holds_back_valid_ones(tmp_path):
    for name in ("part-0", "part-1.gz", "valid-0.gz", ".hidden.gz"):
        shutil.copy(GOLDEN / "shard.gz", tmp_path / name)
    (tmp_path / "notes.txt").write_text("not a shard")
    train, valid = open_corpus(str(tmp_path)), open_corpus(str(tmp_path), "valid")
    assert [shard.path.name for shard in train.shards + valid.shards] == ["part-0", "part-1.gz", "valid-0.gz"]
    assert train.vocab_fingerprint is None and train.token_counts.sum() == train.tokens == 2 * valid.tokens


@pytest.mark.parametrize("members", ["one", "many"])
def test_any_block_of_a_shard_without_a_manifest_can_be_read(tmp_path, prose, members):
    path = tmp_path / "shard.gz"
    if members == "one":
        write_upstream(path, prose.documents)
    else:
        (write_built(tmp_path / "built", prose.documents) / "train-00000.gz").rename(path)
    assert len(gzip.decompress(path.read_bytes())) > 5 * 2**17  # several seek points
    assert all_ids(open_corpus(str(path))).tolist() == prose.ids.tolist()


def test_a_scan_is_cached_until_the_shard_changes_or_the_cache_is_damaged(tmp_path, cache):
    path = write_upstream(tmp_path / "shard.gz", Text.random(3).documents)
    open_corpus(str(path))
    (summary,) = cache.rglob("*.scan")
    made = summary.stat().st_ino
    assert open_corpus(str(path)).documents == 3 and summary.stat().st_ino == made
    summary.write_bytes(summary.read_bytes()[:-5])
    assert open_corpus(str(path)).documents == 3
    assert open_corpus(str(write_upstream(path, Text.random(4).documents))).documents == 4


def test_an_unwritable_cache_costs_only_a_warning(cache, warnings):
    cache.write_text("a file where the folder should be")
    assert len(all_ids(open_corpus(str(GOLDEN / "shard.gz")))) == 304
    assert "ERNIE_PT_CACHE" in warnings()


def test_ranks_can_scan_at_once(tmp_path):
    for number in range(12):
        write_upstream(tmp_path / f"{number}.gz", Text.random(5, seed=number).documents)
    code = "import sys, propeller_data.shards.shard_set as c; print(c.open_corpus(sys.argv[1]).fingerprint)"
    ranks = [
        subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE) for _ in range(3)
    ]
    printed = {rank.communicate(timeout=60)[0].decode().strip() for rank in ranks}
    assert printed == {open_corpus(str(tmp_path)).fingerprint}


def test_sources_without_shards_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\*\.gz' matches no file"):
        open_corpus(f"{tmp_path}/*.gz")
    with pytest.raises(InputError, match="holds no shards"):
        open_corpus(str(tmp_path))
    (tmp_path / "empty.gz").write_bytes(gzip.compress(b""))
    with pytest.raises(InputError, match=r"empty\.gz.*no text"):
        open_corpus(str(tmp_path))
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe is not a regular file"):
        open_corpus(str(tmp_path / "pipe"))
    with pytest.raises(InputError, match=r"no valid shards.*--valid_ratio"):
        open_corpus(str(write_built(tmp_path / "built", Text.random(2).documents)), "valid")


def test_folders_with_different_vocabularies_do_not_make_one_corpus(tmp_path):
    for name in "ab":
        write_built(tmp_path / f"built-{name}", Text.random(2).documents, vocab_fingerprint=name)
    with pytest.raises(InputError, match=r"built-a and .*built-b were built with different vocabularies"):
        open_corpus(f"{tmp_path}/built-*")


@pytest.mark.parametrize(("kept", "cause"), [(None, "missing"), (0, "empty"), (30, "cut short")])
def test_a_built_shard_of_the_wrong_size_is_refused_on_opening(built, kept, cause):
    shard = built / "train-00001.gz"
    shard.unlink() if kept is None else os.truncate(shard, kept)
    with pytest.raises(InputError, match=rf"train-00001\.gz.*{cause}"):
        open_corpus(str(built))


def test_a_flipped_bit_is_found_when_its_block_is_read(built):
    data = bytearray((built / "train-00001.gz").read_bytes())
    data[40] ^= 1
    (built / "train-00001.gz").write_bytes(data)
    with pytest.raises(InputError, match=r"train-00001\.gz: block 1.*checksum"):
        all_ids(open_corpus(str(built)))


def rewrite_manifest(folder, change):
    stored = json.loads((folder / "manifest.json").read_text())
    change(stored)
    (folder / "manifest.json").write_text(json.dumps(stored))


def test_a_newer_manifest_is_refused_by_its_version(built):
    rewrite_manifest(built, lambda stored: stored.update(format_version=2, train="changed"))
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        Manifest.load(built)


def test_a_manifest_cannot_name_a_file_outside_its_folder(built):
    rewrite_manifest(built, lambda stored: stored["train"][0].update(name="../other.gz"))
    with pytest.raises(InputError, match="not a plain file name"):
        Manifest.load(built)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_opens_after_an_editor_has_saved_it(built, encoding):
    path = built / "manifest.json"
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert open_corpus(str(built)).documents == 10


def test_a_mutated_manifest_gives_the_true_text_or_our_error(built):
    rng = random.Random(0)
    path = built / "manifest.json"
    good, expected = path.read_bytes(), all_ids(open_corpus(str(built))).tolist()
    refused = 0
    for _ in range(400):
        data = bytearray(good)
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(3)] = rng.choice(
            [b"", b"9" * 20, b"-", b"A", b"0", b"[", b".5", b"\xff"]
        )
        path.write_bytes(data)
        try:
            assert all_ids(open_corpus(str(built))).tolist() == expected
        except InputError:
            refused += 1
    assert 200 < refused < 400
